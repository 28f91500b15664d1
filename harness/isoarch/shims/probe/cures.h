// Curing one line of a cause that a probe on its values would hide.

bool cures_all() { return getenv("ISOARCH_CURE") && !strcmp(getenv("ISOARCH_CURE"), "*"); }

// One site for a whole line.
Site line_site(location_t at, tree function) {
    expanded_location place = place_of(at);
    string key = lbasename(place.file) + (":" + std::to_string(place.line)) + name_of(function);
    return {key, "computed", "", "", path_of(main_input_filename), frame(at, function)};
}

bool is_to_cure(const Site &site) {
    static const string chosen = getenv("ISOARCH_CURE") ? getenv("ISOARCH_CURE") : "";
    return cures_all() || among(std::to_string(hash_of(site.key)), chosen);
}

// Contraction. This comes after the last optimisation that could tell, so the rest is as it was.

std::set<tree> asked_for;

bool is_fma(gimple *statement) {
    if (!is_gimple_call(statement) || !gimple_call_internal_p(statement) || !gimple_call_lhs(statement)) return false;
    internal_fn which = gimple_call_internal_fn(statement);
    return which == IFN_FMA || which == IFN_FMS || which == IFN_FNMA || which == IFN_FNMS;
}

void remember_what_was_asked_for() {
    asked_for.clear();
    for (gimple *statement : statements())
        if (is_fma(statement)) asked_for.insert(gimple_call_lhs(statement));
}

// The statement's own place, and then each call that it was inlined through.
string frames_of(gimple *statement) {
    string frames;
    location_t at = gimple_location(statement);
    for (tree block = gimple_block(statement); block && TREE_CODE(block) == BLOCK; block = BLOCK_SUPERCONTEXT(block)) {
        if (!inlined_function_outer_scope_p(block)) continue;
        frames += frame(at, block_ultimate_origin(block));
        at = BLOCK_SOURCE_LOCATION(block);
    }
    return frames + frame(at, DECL_ORIGIN(current_function_decl));
}

void offer_two_roundings() {
    for (gimple *statement : statements()) {
        if (!is_fma(statement) || asked_for.count(gimple_call_lhs(statement))) continue;
        tree name = gimple_call_lhs(statement), type = TREE_TYPE(name), lane = VECTOR_TYPE_P(type) ? TREE_TYPE(type) : type;
        unsigned HOST_WIDE_INT lanes = 1;
        if (!is_float(lane) || is_long_double(lane) || (type != lane && !TYPE_VECTOR_SUBPARTS(type).is_constant(&lanes))) continue;
        Code code{statement};
        internal_fn which = gimple_call_internal_fn(statement);
        tree fused = code.take_result(), product = code.op(MULT_EXPR, type, gimple_call_arg(statement, 0), gimple_call_arg(statement, 1));
        if (which == IFN_FNMA || which == IFN_FNMS) product = code.op(NEGATE_EXPR, type, product);
        tree apart = code.op(which == IFN_FMA || which == IFN_FNMA ? PLUS_EXPR : MINUS_EXPR, type, product, gimple_call_arg(statement, 2));
        Site site = {frames_of(statement), "computed", "", "", "", frames_of(statement)};
        auto choose = [&](tree own, tree cured) {
            return code.from_bits(lane, code.call(CHOOSE, {site.text(type_name(lane), type_name(lane)), code.bits(own), code.bits(cured)}));
        };
        if (type == lane) {
            code.add(gimple_build_assign(name, choose(fused, apart)));
        } else {
            tree_vector_builder chosen(type, lanes, 1);
            for (unsigned n = 0; n < lanes; n++) {
                auto part = [&](tree whole) { return code.op(BIT_FIELD_REF, lane, whole, TYPE_SIZE(lane), bitsize_int(8 * size_of(lane) * n)); };
                chosen.quick_push(choose(part(fused), part(apart)));
            }
            code.add(gimple_build_assign(name, gimple_build_vector(&code.sequence, &chosen)));
        }
        code.after();
    }
}

// Excess precision and reassociation. A call would spill every float near it, so there are calls
// only where all lines are cured.

void round_floats() {
    for (gimple *statement : statements()) {
        tree name = gimple_get_lhs(statement);
        if (!name || TREE_CODE(name) != SSA_NAME || !is_float(TREE_TYPE(name)) || is_long_double(TREE_TYPE(name))) continue;
        bool computes = is_gimple_call(statement) ? is_a_librarys(gimple_call_fndecl(statement)) : !gimple_assign_single_p(statement);
        if (!computes || !line_of(statement) || !has_an_after(statement)) continue;
        Site site = line_site(gimple_location(statement), current_function_decl);
        if (!is_to_cure(site)) continue;
        Code code{statement};
        tree type = TREE_TYPE(name), wide = code.take_result();
        tree cell = create_tmp_var(build_qualified_type(type, TYPE_QUAL_VOLATILE));
        TREE_THIS_VOLATILE(cell) = TREE_SIDE_EFFECTS(cell) = TREE_ADDRESSABLE(cell) = 1;
        code.add(gimple_build_assign(cell, wide));
        code.add(gimple_build_assign(name, cell));
        auto as_double = [&](tree value) { return code.bits(code.as(double_type_node, value)); };
        if (cures_all()) code.call(NOTE, {site.text("f64"), as_double(code.op(MINUS_EXPR, type, wide, name)), as_double(name)});
        code.after();
    }
}

// The order of arguments, which is settled before there is any GIMPLE.

std::set<string> ordered_lines;

tree order_one_call(tree *at, int *, void *function) {
    tree call = *at;
    bool constructs = !strcmp(get_tree_code_name(TREE_CODE(call)), "aggr_init_expr");
    if ((TREE_CODE(call) != CALL_EXPR && !constructs) || !EXPR_HAS_LOCATION(call)) return NULL_TREE;
    // Both kinds of node have three operands before their arguments.
    int acting = 0, varying = 0, end = TREE_OPERAND_LENGTH(call);
    for (int n = 3; n < end; n++) acting += TREE_SIDE_EFFECTS(TREE_OPERAND(call, n)), varying += !TREE_CONSTANT(TREE_OPERAND(call, n));
    Site site = line_site(EXPR_LOCATION(call), (tree)function);
    if (!acting || varying < 2 || !is_to_cure(site)) return NULL_TREE;
    ordered_lines.insert(site.key);
    if (lang_GNU_CXX()) {
        TREE_LANG_FLAG_3(call) = 1;  // CALL_EXPR_ORDERED_ARGS, whose header only cc1plus can serve.
        return NULL_TREE;
    }
    if (TREE_VISITED(call)) return NULL_TREE;
    TREE_VISITED(call) = 1;
    for (int n = end - 1; n >= 3; n--) {
        tree &argument = TREE_OPERAND(call, n);
        if (TREE_CONSTANT(argument)) continue;
        argument = build1(SAVE_EXPR, TREE_TYPE(argument), argument);
        TREE_SIDE_EFFECTS(argument) = 1;
        *at = build2(COMPOUND_EXPR, TREE_TYPE(call), argument, *at);
    }
    return NULL_TREE;
}

tree forget_visit(tree *at, int *, void *) {
    if (TREE_CODE(*at) == CALL_EXPR) TREE_VISITED(*at) = 0;
    return NULL_TREE;
}

void order_arguments(void *function, void *) {
    tree &body = DECL_SAVED_TREE((tree)function);
    if (DECL_IN_SYSTEM_HEADER((tree)function)) return;
    walk_tree_without_duplicates_1(&body, order_one_call, function, nullptr);
    walk_tree_without_duplicates_1(&body, forget_visit, nullptr, nullptr);
}

void list_ordered_calls() {
    for (gimple *statement : cures_all() ? statements() : std::vector<gimple *>()) {
        if (!is_gimple_call(statement) || !line_of(statement)) continue;
        Site site = line_site(gimple_location(statement), current_function_decl);
        if (!ordered_lines.count(site.key)) continue;
        Code code{statement};
        code.call(NOTE, {site.text("u1"), word(1), word(0)});
        code.before();
    }
}
