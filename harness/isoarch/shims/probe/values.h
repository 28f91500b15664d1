// Probes on whole expressions. A site's inputs are its leaves: variables, loads and calls' results.
// What lies between them and the value is not probed, since each target's front end folds it its
// own way, and since a second use of a product would stop its contraction.

struct Expression {
    std::vector<std::pair<string, tree>> leaves;
    std::set<tree> visited;
    std::multiset<string> constants;
    std::vector<gimple *> on_other_lines;
    bool has_pointer = false, is_unknown = false, has_cast = false, has_byte = false, has_long = false, computes = false;

    void take_operands(gimple *made) {
        computes |= gimple_code(made) == GIMPLE_COND || !gimple_assign_single_p(made) || TREE_CODE(gimple_assign_rhs1(made)) == VIEW_CONVERT_EXPR;
        has_cast |= is_gimple_assign(made) && gimple_assign_rhs_code(made) == FIX_TRUNC_EXPR;
        unsigned first = is_gimple_assign(made), end = first ? gimple_num_ops(made) : 2;
        for (unsigned n = first; n < end; n++) take(gimple_op(made, n), made);
    }

    void take(tree value, gimple *user) {
        tree type = TREE_TYPE(value);
        if (TREE_CODE(value) == INTEGER_CST) return void(constants.insert(std::to_string(int(TREE_INT_CST_LOW(value))) + (wi::min_precision(wi::to_widest(value), SIGNED) > 33 ? "L" : "")));
        if (CONSTANT_CLASS_P(value) || !visited.insert(value).second) return;
        if (POINTER_TYPE_P(type)) return void(has_pointer = true);
        if (TREE_CODE(value) != SSA_NAME) {
            if (!EXPR_P(value)) return void(is_unknown = true);
            for (int n = 0; n < TREE_OPERAND_LENGTH(value); n++) take(TREE_OPERAND(value, n), user);
            return;
        }
        gimple *made = SSA_NAME_DEF_STMT(value);
        if (!SSA_NAME_VAR(value) && is_gimple_assign(made) && !gimple_assign_load_p(made)) {
            if (line_of(made) && line_of(made) != line_of(user)) on_other_lines.push_back(made);
            return take_operands(made);
        }
        is_unknown |= SSA_NAME_OCCURS_IN_ABNORMAL_PHI(value) || !(is_number(type) || INTEGRAL_TYPE_P(type));
        has_byte |= is_integer(type) && TYPE_PRECISION(type) == 8;
        has_long |= is_integer(type) && TYPE_PRECISION(type) >= 32;
        // Front ends swap operands, so the leaves are put in an order of their own.
        tree name = SSA_NAME_VAR(value) && !DECL_ARTIFICIAL(SSA_NAME_VAR(value)) ? DECL_NAME(SSA_NAME_VAR(value)) : NULL_TREE;
        leaves.emplace_back(name ? IDENTIFIER_POINTER(name) : "~" + position(gimple_location(made)), value);
    }
};

bool points_to_a_string(tree type) {
    tree name = POINTER_TYPE_P(type) ? TYPE_IDENTIFIER(TYPE_MAIN_VARIANT(TREE_TYPE(type))) : NULL_TREE;
    // The older ABI's string is one pointer.
    return name && id_equal(name, "basic_string") && size_of(TREE_TYPE(type)) > size_of(type) * 2;
}

// A float that fits a word, or an integer; a long double is two floats, and a complex two numbers.
void words_of(Code &code, tree value, Trees &words) {
    tree type = TREE_TYPE(value);
    if (POINTER_TYPE_P(type)) {
        words.push_back(code.call(TEXT, {value, word(points_to_a_string(type))}));
    } else if (TREE_CODE(type) == COMPLEX_TYPE) {
        for (tree_code part : {REALPART_EXPR, IMAGPART_EXPR}) words_of(code, code.op(part, TREE_TYPE(type), value), words);
    } else if (is_long_double(type)) {
        tree high = code.as(double_type_node, value);
        words.push_back(code.bits(high));
        words.push_back(code.bits(code.as(double_type_node, code.op(MINUS_EXPR, type, value, code.as(type, high)))));
    } else {
        words.push_back(code.bits(value));
        if (!is_float(type) && TYPE_PRECISION(type) > 64) words.push_back(code.bits(code.op(RSHIFT_EXPR, type, value, word(64))));
    }
}

struct Probe {
    enum Where { RESULT, OPERAND, TEST, RANGE } where;
    gimple *statement;
    Function function;
    Site site;
    Trees inputs;
    tree *operand;
    Range range;

    tree through(Code &code, tree value, const string &part = "") {
        tree type = TREE_TYPE(value);
        if (TREE_CODE(type) == COMPLEX_TYPE) {
            tree real = through(code, code.op(REALPART_EXPR, TREE_TYPE(type), value), "r");
            return code.op(COMPLEX_EXPR, type, real, through(code, code.op(IMAGPART_EXPR, TREE_TYPE(type), value), "i"));
        }
        Trees own;
        words_of(code, value, own);
        tree given = one(code, site.text(type_name(type), part), own[0], type);
        if (!is_long_double(type)) return code.from_bits(type, given);
        tree low = one(code, site.text("l64", part + "l"), own[1], type);
        tree sum = code.op(PLUS_EXPR, type, code.as(type, code.from_bits(double_type_node, given)), code.as(type, code.from_bits(double_type_node, low)));
        tree changed = code.op(BIT_IOR_EXPR, WORD, code.op(BIT_XOR_EXPR, WORD, given, own[0]), code.op(BIT_XOR_EXPR, WORD, low, own[1]));
        return code.op(COND_EXPR, type, code.op(NE_EXPR, boolean_type_node, changed, word(0)), sum, value);
    }

    tree one(Code &code, tree text, tree bits, tree type) {
        if (function == FROM_BYTES || function == TO_BYTES) {
            tree unsigned_bits = code.op(BIT_AND_EXPR, WORD, bits, word(~0ull >> (64 - 8 * size_of(type))));
            return code.call(function, {text, unsigned_bits, word(size_of(type))});
        }
        if (function != COMPUTED) return code.call(function, {text, bits});
        Trees words;
        for (tree each : inputs) words_of(code, each, words);
        for (; words.size() > 2; words.pop_back()) words[0] = code.call(MIX, {words[0], words.back()});
        return code.call(COMPUTED, {text, bits, words[0], words.size() > 1 ? words[1] : word(0)});
    }

    void insert() {
        Code code{statement};
        if (where == RESULT) {
            // After an earlier probe on it, its old name comes from that probe.
            tree name = gimple_get_lhs(statement);
            code.add(gimple_build_assign(name, through(code, code.take_result())));
            return code.after();
        }
        if (where == TEST) {
            gcond *test = as_a<gcond *>(statement);
            tree given = through(code, code.op(gimple_cond_code(test), boolean_type_node, gimple_cond_lhs(test), gimple_cond_rhs(test)));
            gimple_cond_set_condition(test, NE_EXPR, given, boolean_false_node);
        } else if (where == OPERAND) {
            *operand = through(code, *operand);
        } else {
            tree text = site.text("u" + std::to_string(8 * std::max(range.element, 1)));
            tree bytes = code.op(MULT_EXPR, WORD, code.as(WORD, range.count), code.as(WORD, range.unit));
            if (range.is_filled) {
                code.call(FILLED, {text, inputs[0], bytes, word(range.element), word(range.holds_numbers)});
                return code.after();
            }
            gimple_call_set_arg(statement, range.argument, code.call(LENT, {text, inputs[0], bytes, word(range.element)}));
        }
        code.before();
    }
};

// All are planned before any is inserted, since a probe changes what its value's users are made from.
struct Plan {
    std::vector<Probe> probes;
    std::set<gimple *> with_result;

    Probe &add(Probe::Where where, gimple *statement, Function function, const char *kind, const string &role, tree type) {
        location_t at = gimple_location(statement);
        // Instances of a template share their sites, unless one has floats where another has not.
        string sort = is_integer(type) ? "" : TYPE_MAIN_VARIANT(type) == float_type_node ? "f" : "d";
        probes.push_back({where, statement, function, {position(at) + role + sort, kind, "", "", "", frame(at, current_function_decl)}});
        return probes.back();
    }

    // A copy can differ only where a narrower target makes it a conversion.
    void add(Probe::Where where, gimple *statement, const string &role, tree type, Expression found, tree *operand = nullptr) {
        bool is_a_copy = !found.computes && !found.leaves.empty() && !(is_integer(type) && TYPE_PRECISION(type) == 64);
        if (!is_number(type) || found.is_unknown || is_a_copy || !line_of(statement)) return;
        bool may_be_decided = where == Probe::TEST && found.leaves.size() == 1 && (found.has_byte || found.has_long) && !found.constants.empty();
        const char *kind = found.has_pointer ? "address" : found.has_cast ? "cast" : may_be_decided ? "test" : "computed";
        for (gimple *each : found.on_other_lines) add_result(each);
        Probe &probe = add(where, statement, found.has_pointer ? IN_TURN : found.leaves.empty() ? CONSTANT : COMPUTED, kind, role, type);
        std::stable_sort(found.leaves.begin(), found.leaves.end(), [](auto &a, auto &b) { return a.first < b.first; });
        for (auto &leaf : found.leaves) probe.inputs.push_back(leaf.second);
        for (auto &each : found.constants) probe.site.constants += each + ",";
        probe.operand = operand;
    }

    void add_result(gimple *statement) {
        if (!with_result.insert(statement).second || !has_an_after(statement) || compares_pointers(statement)) return;
        Expression found;
        found.take_operands(statement);
        add(Probe::RESULT, statement, "=", TREE_TYPE(gimple_assign_lhs(statement)), found);
    }

    void add_operand(gimple *statement, tree *operand, const string &role, bool is_an_index = false) {
        if (TREE_CODE(*operand) != SSA_NAME && !CONSTANT_CLASS_P(*operand)) return;
        Expression found;
        found.take(*operand, statement);
        if (!is_an_index || found.has_byte || found.has_cast) add(Probe::OPERAND, statement, role, TREE_TYPE(*operand), found, operand);
    }

    // For equality, which addresses don't decide.
    static bool compares_pointers(gimple *statement) {
        tree_code code = is_gimple_assign(statement) ? gimple_assign_rhs_code(statement) : gimple_cond_code(statement);
        return (code == EQ_EXPR || code == NE_EXPR) && POINTER_TYPE_P(TREE_TYPE(gimple_op(statement, is_gimple_assign(statement))));
    }

    static bool leaves_the_expression(tree name) {
        imm_use_iterator uses;
        use_operand_p use;
        FOR_EACH_IMM_USE_FAST(use, uses, name)
            if (gimple_code(USE_STMT(use)) == GIMPLE_PHI || gimple_code(USE_STMT(use)) == GIMPLE_RETURN) return true;
        return false;
    }

    void add_assignment(gimple *statement) {
        tree to = gimple_assign_lhs(statement), from = gimple_assign_rhs1(statement), type = TREE_TYPE(to);
        for (tree part : {to, TREE_CODE(from) == ADDR_EXPR ? TREE_OPERAND(from, 0) : from})
            for (; handled_component_p(part); part = TREE_OPERAND(part, 0))
                if (TREE_CODE(part) == ARRAY_REF) add_operand(statement, &TREE_OPERAND(part, 1), "[", true);
        if (gimple_assign_rhs_code(statement) == POINTER_PLUS_EXPR) add_operand(statement, gimple_assign_rhs2_ptr(statement), "[", true);
        if (!is_number(type) || gimple_clobber_p(statement)) return;
        if (TREE_CODE(to) != SSA_NAME) {
            add_operand(statement, gimple_assign_rhs1_ptr(statement), "=");
            if (is_punned(to, true) && is_gimple_val(from))
                add(Probe::OPERAND, statement, TO_BYTES, "to-bytes", ">", type).operand = gimple_assign_rhs1_ptr(statement);
        } else if (gimple_assign_load_p(statement)) {
            if (!has_an_after(statement)) return;
            add(Probe::RESULT, statement, IN_TURN, "load", "*", type);
            if (is_punned(from, false)) add(Probe::RESULT, statement, FROM_BYTES, "from-bytes", "<", type);
        } else if (SSA_NAME_VAR(to) || leaves_the_expression(to)) {
            add_result(statement);
        }
    }

    void add_call(gimple *call) {
        tree function = gimple_call_fndecl(call), result = gimple_call_lhs(call);
        string name = callee_name(call);
#if GCCPLUGIN_VERSION_MAJOR >= 12
        // What -ftrivial-auto-var-init gives a variable that has no value of its own.
        if (gimple_call_internal_p(call, IFN_DEFERRED_INIT) && result && TREE_CODE(result) == SSA_NAME && is_number(TREE_TYPE(result)))
            add(Probe::RESULT, call, CONSTANT, "computed", "~", TREE_TYPE(result));
#endif
        if (gimple_call_internal_p(call) || (function && fndecl_built_in_p(function, BUILT_IN_MD))) return;
        if (among(name, "constant_p object_size dynamic_object_size va_start va_arg_pack_len setjmp _setjmp __sigsetjmp vfork")) return;
        for (Range range : ranges_of(call)) {
            if (range.is_filled && !has_an_after(call)) continue;
            const char *kind = !range.element ? "load" : range.holds_numbers ? "from-bytes" : "to-bytes";
            Probe &probe = add(Probe::RANGE, call, FILLED, kind, (range.is_filled ? "&" : "&&") + std::to_string(range.argument), WORD);
            probe.range = range, probe.inputs = {gimple_call_arg(call, range.argument)};
        }
        // Another target's size would only corrupt memory, and an intrinsic needs its constants.
        bool takes_sizes = among(name, "malloc calloc realloc alloca alloca_with_align memcpy memmove memset qsort") || (function && DECL_IS_OPERATOR_NEW_P(function));
        bool needs_constants = function && (!strncmp(IDENTIFIER_POINTER(DECL_NAME(function) ? DECL_NAME(function) : get_identifier("")), "__", 2) || lookup_attribute("always_inline", DECL_ATTRIBUTES(function)));
        bool is_pure = true, parses = among(name, "atoi atol atoll atof strtol strtoul strtoll strtoull strtof strtod strtold strcmp strcoll");
        Trees arguments;
        for (unsigned n = 0; n < gimple_call_num_args(call); n++) {
            tree argument = gimple_call_arg(call, n), type = TREE_TYPE(argument), wanted = parameter_type(call, n);
            bool only_reads = POINTER_TYPE_P(wanted) && TYPE_READONLY(TREE_TYPE(wanted));
            // Where a number ends is an output, and an object with no members, as a std::hash, holds nothing.
            bool is_no_input = POINTER_TYPE_P(wanted) && (parses ? !only_reads : is_empty_type(TREE_TYPE(wanted)) && !VOID_TYPE_P(TREE_TYPE(wanted)));
            bool is_seen = is_number(type) || (only_reads && (parses || points_to_a_string(type)));
            is_pure &= is_no_input || (is_seen && is_gimple_val(argument) && !(TREE_CODE(argument) == SSA_NAME && SSA_NAME_OCCURS_IN_ABNORMAL_PHI(argument)));
            if (!is_no_input) arguments.push_back(argument);
            if (!takes_sizes && !(needs_constants && CONSTANT_CLASS_P(argument))) add_operand(call, gimple_call_arg_ptr(call, n), "(" + std::to_string(n));
        }
        if (!result || TREE_CODE(result) != SSA_NAME || !is_number(TREE_TYPE(result)) || !has_an_after(call)) return;
        if (!is_a_librarys(function) || among(name, "expect")) return;
        is_pure &= !arguments.empty();
        Probe &probe = add(Probe::RESULT, call, is_pure ? COMPUTED : IN_TURN, is_pure ? "computed" : "call", ")", TREE_TYPE(result));
        probe.site.callee = fndecl_built_in_p(function) ? name : name_of(function);
        probe.inputs = arguments;
    }

    void add(gimple *statement) {
        if (!line_of(statement) || in_system_header_at(expansion_point_location(gimple_location(statement)))) return;
        if (is_gimple_assign(statement)) add_assignment(statement);
        if (is_gimple_call(statement)) add_call(statement);
        if (gimple_code(statement) == GIMPLE_SWITCH) add_operand(statement, gimple_switch_index_ptr(as_a<gswitch *>(statement)), "?");
        if (gimple_code(statement) == GIMPLE_COND && !compares_pointers(statement)) {
            Expression found;
            found.take_operands(statement);
            add(Probe::TEST, statement, "?", boolean_type_node, found);
        }
    }
};

void probe_values() {
    Plan plan;
    for (gimple *statement : statements()) plan.add(statement);
    // Where one target has more sites at a position than another, none of them is paired.
    std::map<string, int> total, taken;
    int tests = 0;
    for (Probe &probe : plan.probes) total[probe.site.key]++, tests += probe.where == Probe::TEST;
    for (Probe &probe : plan.probes) {
        string &key = probe.site.key;
        key += "#" + std::to_string(taken[key]++) + "/" + std::to_string(total[key]);
        probe.site.tests = tests;
        probe.insert();
    }
}
