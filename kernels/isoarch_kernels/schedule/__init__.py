"""From a graph to steps: fusion, tiling and the layout of buffers."""
