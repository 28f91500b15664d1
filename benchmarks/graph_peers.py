"""What graph_compare.py measures isoarch against.

    python benchmarks/graph_peers.py bare|vf2|bliss A B

Each reads only the files that graph_workloads.py writes, and prints whether they are the same.
None checks syntax or effects, tells a commutation from a change, or says what changed.
"""

import re
import sys

LINE = re.compile(r"^  %(\w+) : (.*) = (.*)\((.*)\)$", re.M)


def scan(text):
    """Each node as (label, the numbers of its operands). The last one returns."""
    header, _, body = text.partition("):\n")
    inputs = re.findall(r"%(\w+)", header)
    nodes = [(("input", index), []) for index in range(len(inputs))]
    number = {name: index for index, name in enumerate(inputs)}
    for name, type, op, operands in LINE.findall(body):
        type, *more = type.split(", %")
        used = [number[operand] for operand in operands[1:].split(", %")] if operands else []
        number[name] = node = len(nodes)
        nodes.append(((op, type), used))
        for index, result in enumerate(more):
            name, _, type = result.partition(" : ")
            number[name] = len(nodes)
            nodes.append(((index, type), [node]))
    returned = re.findall(r"%(\w+)", body.rpartition("return")[2])
    nodes.append((("return",), [number[name] for name in returned]))
    return nodes


def bare_form(text):
    """A scan, a hash of each node with all above it, and a walk from the outputs."""
    nodes = scan(text)
    hashes = []
    for label, operands in nodes:
        hashes.append(hash((label, *[hashes[node] for node in operands])))
    order = [len(nodes) - 1]
    number = {order[0]: 0}
    walk = []
    for current in order:
        for node in nodes[current][1]:
            if node not in number:
                number[node] = len(order)
                order.append(node)
            walk.append(number[node])
    return sum(hashes), walk


def bare(a, b):
    return bare_form(a) == bare_form(b)


def vf2(a, b):
    import networkx as nx

    def network(text):
        graph = nx.DiGraph()
        for user, (label, operands) in enumerate(scan(text)):
            graph.add_node(user, label=label)
            for port, node in enumerate(operands):
                ports = graph.edges[node, user]["ports"] if graph.has_edge(node, user) else ()
                graph.add_edge(node, user, ports=(*ports, port))
        return graph

    return nx.is_isomorphic(network(a), network(b), dict.__eq__, dict.__eq__)


def bliss(a, b):
    import igraph

    palette = {}

    def coloured(text):
        # BLISS has no edge labels, so each operand is a vertex.
        nodes = scan(text)
        colours = [palette.setdefault(label, len(palette)) for label, _ in nodes]
        edges = []
        for user, (_, operands) in enumerate(nodes):
            for port, node in enumerate(operands):
                edges += [(node, len(colours)), (len(colours), user)]
                colours.append(palette.setdefault(port, len(palette)))
        return igraph.Graph(len(colours), edges, directed=True), colours

    (first, ours), (second, theirs) = coloured(a), coloured(b)
    return first.isomorphic_bliss(second, color1=ours, color2=theirs)


if __name__ == "__main__":
    peer, *paths = sys.argv[1:]
    texts = []
    for path in paths:
        with open(path) as file:
            texts.append(file.read())
    print({"bare": bare, "vf2": vf2, "bliss": bliss}[peer](*texts))
