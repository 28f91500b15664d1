def test_residue(golden, target):
    golden.text(target.run([target.compile(["residue.c"], ["-O1"])]).stdout)
