def test_chunk_length(golden, output_of):
    golden.text(output_of("chunk_length.c"))
