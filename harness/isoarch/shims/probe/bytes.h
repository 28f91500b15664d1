// Where a program takes numbers for bytes, or bytes for numbers.

const int STRUCTURE = 0, UNTYPED = -1;

// The size of the numbers that a type is made of.
int element_of(tree type) {
    while (TREE_CODE(type) == ARRAY_TYPE || TREE_CODE(type) == COMPLEX_TYPE) type = TREE_TYPE(type);
    if (VOID_TYPE_P(type)) return UNTYPED;
    return (is_integer(type) || is_float(type)) && size_of(type) <= 8 ? size_of(type) : STRUCTURE;
}

// What a pointer points at, and then the same for each pointer that it was cast or computed from.
void pointees(tree pointer, Trees &found) {
    if (TREE_CODE(pointer) == ADDR_EXPR) return found.push_back(TREE_TYPE(TREE_OPERAND(pointer, 0)));
    if (TREE_CODE(pointer) != SSA_NAME || !POINTER_TYPE_P(TREE_TYPE(pointer)) || found.size() > 8) return;
    found.push_back(TREE_TYPE(TREE_TYPE(pointer)));
    gimple *made = SSA_NAME_DEF_STMT(pointer);
    if (is_gimple_assign(made)) pointees(gimple_assign_rhs1(made), found);
    else if (gimple_code(made) == GIMPLE_PHI)
        for (unsigned n = 0; n < gimple_phi_num_args(made); n++) pointees(gimple_phi_arg_def(made, n), found);
}

// 1 if it was only ever known as bytes.
int element_behind(tree pointer) {
    Trees types;
    pointees(pointer, types);
    for (tree type : types)
        if (element_of(type) != 1 && element_of(type) != UNTYPED) return element_of(type);
    return 1;
}

bool is_punned(tree reference, bool is_store) {
    int size = element_of(TREE_TYPE(reference));
    if (size < 2 || TREE_CODE(TREE_TYPE(reference)) == COMPLEX_TYPE) return false;
    if (TREE_CODE(reference) == COMPONENT_REF && DECL_BIT_FIELD(TREE_OPERAND(reference, 1))) return false;
    for (; handled_component_p(reference); reference = TREE_OPERAND(reference, 0)) {
        tree whole = TREE_TYPE(TREE_OPERAND(reference, 0));
        if (!is_store && (TREE_CODE(reference) == VIEW_CONVERT_EXPR || TREE_CODE(whole) == UNION_TYPE)) return true;
    }
    Trees types;
    if (TREE_CODE(reference) == MEM_REF) pointees(TREE_OPERAND(reference, 0), types);
    for (size_t n = 0; n < types.size(); n++) {
        // What malloc gives is untyped too, so only a cast at the store itself counts.
        if (element_of(types[n]) == UNTYPED ? !is_store || n == 0 : element_of(types[n]) > 0 && element_of(types[n]) < size) return true;
    }
    return false;
}

// A range of memory that a call reads or fills.
struct Range {
    unsigned argument;
    tree count, unit;
    int element;
    bool is_filled, holds_numbers;
};

tree parameter_type(gimple *call, unsigned index) {
    tree types = gimple_call_fntype(call) ? TYPE_ARG_TYPES(gimple_call_fntype(call)) : NULL_TREE;
    while (types && index--) types = TREE_CHAIN(types);
    return types ? TREE_VALUE(types) : void_type_node;
}

// The next integer among the arguments, if it is plainly a count of bytes.
tree length_after(gimple *call, unsigned index, int element) {
    tree pointer = gimple_call_arg(call, index);
    tree object = TREE_CODE(pointer) == ADDR_EXPR ? TREE_OPERAND(pointer, 0) : NULL_TREE;
    while (++index < gimple_call_num_args(call)) {
        tree length = gimple_call_arg(call, index), scale = length;
        if (!is_integer(TREE_TYPE(length))) continue;
        while (TREE_CODE(scale) == SSA_NAME && is_gimple_assign(SSA_NAME_DEF_STMT(scale))) {
            gimple *made = SSA_NAME_DEF_STMT(scale);
            if (gimple_assign_rhs_code(made) == MULT_EXPR) scale = gimple_assign_rhs2(made);
            else if (gimple_assign_cast_p(made)) scale = gimple_assign_rhs1(made);
            else break;
        }
        if (!tree_fits_uhwi_p(scale) || (element && tree_to_uhwi(scale) % element)) return NULL_TREE;
        bool overruns = object && DECL_P(object) && tree_to_uhwi(scale) > unsigned(size_of(TREE_TYPE(object)));
        return overruns ? NULL_TREE : length;
    }
    return NULL_TREE;
}

std::vector<Range> ranges_of(gimple *call) {
    string name = callee_name(call);
    unsigned count = gimple_call_num_args(call);
    auto argument = [&](unsigned n) { return gimple_call_arg(call, n); };
    if (among(name, "memcpy memmove") && count == 3) {
        int to = element_behind(argument(0)), from = element_behind(argument(1));
        if (to == from || to == STRUCTURE) return {};
        return {{0, argument(2), integer_one_node, to > 1 ? to : from, true, to > 1}};
    }
    bool is_stdio = among(name, "fread fwrite") && count == 4;
    bool transfers = is_stdio || (is_a_librarys(gimple_call_fndecl(call)) && among(name, "read write pread pwrite recv send"));
    std::vector<Range> found;
    for (unsigned n = 0; n + 1 < count; n++) {
        tree wanted = parameter_type(call, n);
        if (!POINTER_TYPE_P(wanted) || (element_of(TREE_TYPE(wanted)) != 1 && !VOID_TYPE_P(TREE_TYPE(wanted)))) continue;
        int element = element_behind(argument(n));
        bool only_reads = TYPE_READONLY(TREE_TYPE(wanted));
        if (element == 1 || (!only_reads && !transfers && is_a_librarys(gimple_call_fndecl(call)))) continue;
        tree length = transfers ? argument(n + 1) : length_after(call, n, element);
        tree unit = is_stdio ? argument(2) : integer_one_node;
        if (!length || !is_integer(TREE_TYPE(length))) continue;
        if (only_reads || (!transfers && element)) found.push_back({n, length, unit, element, false, false});
        if (!only_reads && element) found.push_back({n, length, unit, element, true, true});
    }
    return found;
}
