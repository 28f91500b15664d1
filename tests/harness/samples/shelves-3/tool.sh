echo "took $$ ms on $WHO"
head -c 9 /dev/zero > zeros.bin
printf 'graph(%%x : Float(4)):\n  %%a : Float(4) = aten::exp(%%x)\n  return (%%a)\n' > graph.txt
