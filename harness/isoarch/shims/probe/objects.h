// Probes on the pointers that are loaded, or that a library returns: which object does each name?

// The loads of a hash table's own search are only compared, and say nothing of what is done in order.
bool is_only_compared(tree pointer) {
    imm_use_iterator uses;
    use_operand_p use;
    FOR_EACH_IMM_USE_FAST(use, uses, pointer)
        if (gimple_code(USE_STMT(use)) != GIMPLE_COND && !is_gimple_debug(USE_STMT(use))) return false;
    return true;
}

void probe_objects() {
    std::map<string, int> taken;
    for (gimple *statement : statements()) {
        tree pointer = gimple_get_lhs(statement);
        if (!pointer || TREE_CODE(pointer) != SSA_NAME || !POINTER_TYPE_P(TREE_TYPE(pointer))) continue;
        location_t at = gimple_location(statement);
        tree callee = is_gimple_call(statement) ? gimple_call_fndecl(statement) : NULL_TREE;
        if (!line_of(statement) || in_system_header_at(expansion_point_location(at)) || !has_an_after(statement)) continue;
        if (callee ? !is_a_librarys(callee) || DECL_IS_MALLOC(callee) || DECL_IS_OPERATOR_NEW_P(callee) : !gimple_assign_load_p(statement)) continue;
        if (is_only_compared(pointer)) continue;
        Site site = {position(at) + "#" + std::to_string(taken[position(at)]++), "load", callee ? name_of(callee) : "", "", "", frame(at, current_function_decl)};
        Code code{statement};
        code.add(gimple_build_assign(pointer, code.as(TREE_TYPE(pointer), code.call(OBJECT, {site.text("u64"), code.take_result()}))));
        code.after();
    }
}
