// Naming a site, and writing the statements that call table.c.

using std::string;
using Trees = std::vector<tree>;

enum Function { MIX, CONSTANT, IN_TURN, COMPUTED, CHOOSE, NOTE, FROM_BYTES, TO_BYTES, TEXT, FILLED, LENT, OBJECT, FUNCTIONS };
const char *const NAMES[] = {"mix", "constant", "in_turn", "computed", "choose", "note", "from_bytes", "to_bytes", "text", "filled", "lent", "object"};
tree declared[FUNCTIONS];
const ggc_root_tab ROOTS[] = {{declared, FUNCTIONS, sizeof(tree), gt_ggc_mx_tree_node, gt_pch_nx_tree_node}, LAST_GGC_ROOT_TAB};

#define WORD long_long_unsigned_type_node
tree word(unsigned long long number) { return build_int_cstu(WORD, number); }
int size_of(tree type) { return int_size_in_bytes(type); }

bool is_integer(tree type) { return INTEGRAL_TYPE_P(type) && TYPE_PRECISION(type) <= 64; }
bool is_float(tree type) { return SCALAR_FLOAT_TYPE_P(type) && !DECIMAL_FLOAT_TYPE_P(type) && size_of(type) >= 4; }
bool is_long_double(tree type) { return is_float(type) && size_of(type) > 8; }
bool is_number(tree type) { return is_integer(type) || is_float(TREE_CODE(type) == COMPLEX_TYPE ? TREE_TYPE(type) : type); }

string type_name(tree type) {
    if (is_float(type)) return size_of(type) == 4 ? "f32" : "f64";
    return (TYPE_UNSIGNED(type) || TYPE_PRECISION(type) == 8 ? "u" : "i") + std::to_string(TYPE_PRECISION(type));
}

unsigned long long hash_of(const string &text) {
    unsigned long long h = 0xcbf29ce484222325;
    for (unsigned char c : text) h = (h ^ c) * 0x100000001b3, h ^= h >> 32;
    return h ? h : 1;
}

string field(const char *text) {
    string plain = text ? text : "";
    std::replace_if(plain.begin(), plain.end(), [](char c) { return c == '\t' || c == '\n'; }, '?');
    return plain;
}

string name_of(tree function) { return DECL_NAME(function) ? field(lang_hooks.decl_printable_name(function, 1)) : ""; }

string path_of(const char *file) {
    static std::map<string, string> known;
    if (!known.count(file)) known[file] = field(lrealpath(file));
    return known[file];
}

expanded_location place_of(location_t at) { return expand_location(expansion_point_location(at)); }
int line_of(gimple *statement) { return place_of(gimple_location(statement)).line; }

// The same on every target, though each builds in a folder of its own.
string position(location_t at) {
    expanded_location used = place_of(at);
    expanded_location spelt = expand_location(linemap_resolve_location(line_table, at, LRK_MACRO_DEFINITION_LOCATION, nullptr));
    char numbers[64];
    snprintf(numbers, sizeof numbers, ":%08d:%05d:%d:%d", used.line, used.column, spelt.line, spelt.column);
    return lbasename(used.file ? used.file : "") + string(numbers);
}

string frame(location_t at, tree function) {
    expanded_location place = place_of(at);
    return place.file ? "\t" + path_of(place.file) + "\t" + std::to_string(place.line) + "\t" + name_of(function) : "";
}

// A site as table.c takes it. Its listing is read by causes/locate/gcc.py.
struct Site {
    string key, kind, callee, constants, unit, frames;
    int tests;

    tree text(const string &type, const string &part = "") const {
        string all;
        for (unsigned long long id = hash_of(key + part), n = 0; n < 8; n++) all += char(id >> 8 * n);
        all += std::to_string(hash_of(key + part)) + "\t" + kind + "\t" + type + "\t" + callee + "\t" + constants + "\t" + unit + "\t" + std::to_string(tests) + frames + "\n";
        return build_string_literal(all.size() + 1, all.c_str());
    }
};

std::vector<gimple *> statements() {
    std::vector<gimple *> all;
    basic_block block;
    FOR_EACH_BB_FN(block, cfun)
        for (auto at = gsi_start_bb(block); !gsi_end_p(at); gsi_next(&at)) all.push_back(gsi_stmt(at));
    return all;
}

// Statements to go beside one of the program's.
struct Code {
    gimple *beside;
    gimple_seq sequence = nullptr;

    template <class... Operands> tree op(tree_code code, tree type, Operands... operands) {
        return gimple_build(&sequence, gimple_location(beside), code, type, operands...);
    }
    tree as(tree type, tree value) { return gimple_convert(&sequence, gimple_location(beside), type, value); }

    void add(gimple *statement) {
        gimple_set_location(statement, gimple_location(beside));
        gimple_seq_add_stmt(&sequence, statement);
    }

    tree call(Function which, const Trees &arguments) {
        tree &function = declared[which], result = which >= LENT ? const_ptr_type_node : WORD;
        if (!function) {
            Trees types;
            for (tree each : arguments) types.push_back(POINTER_TYPE_P(TREE_TYPE(each)) ? const_ptr_type_node : WORD);
            function = build_fn_decl(("isoarch_" + string(NAMES[which])).c_str(), build_function_type_array(result, types.size(), types.data()));
            SET_DECL_ASSEMBLER_NAME(function, DECL_NAME(function));
            DECL_ATTRIBUTES(function) = tree_cons(get_identifier("leaf"), NULL_TREE, NULL_TREE);
            // It touches none of the program's memory, so loads and stores are optimised as before.
            DECL_IS_NOVOPS(function) = which < TEXT;
        }
        auto_vec<tree> passed;
        for (tree each : arguments) passed.safe_push(each);
        gcall *statement = gimple_build_call_vec(function, passed);
        gimple_call_set_lhs(statement, make_ssa_name(result));
        add(statement);
        return gimple_call_lhs(statement);
    }

    // A byte has no sign here, so that a char differs only once it is widened.
    tree bits(tree value) {
        tree type = TREE_TYPE(value);
        if (is_float(type)) value = op(VIEW_CONVERT_EXPR, size_of(type) == 4 ? unsigned_type_node : WORD, value);
        else if (TYPE_PRECISION(type) == 8) value = as(unsigned_char_type_node, value);
        return as(WORD, value);
    }

    tree from_bits(tree type, tree bits) {
        return is_float(type) ? op(VIEW_CONVERT_EXPR, type, as(size_of(type) == 4 ? unsigned_type_node : WORD, bits)) : as(type, bits);
    }

    // The statement's result gets a new name, so that its old one can be given another value.
    tree take_result() {
        tree fresh = make_ssa_name(TREE_TYPE(gimple_get_lhs(beside)));
        gimple_set_lhs(beside, fresh);
        update_stmt(beside);
        return fresh;
    }

    void before() {
        auto at = gsi_for_stmt(beside);
        gsi_insert_seq_before(&at, sequence, GSI_SAME_STMT);
        update_stmt(beside);
    }

    void after() {
        auto at = gsi_for_stmt(beside);
        if (stmt_ends_bb_p(beside)) gsi_insert_seq_on_edge_immediate(find_fallthru_edge(gimple_bb(beside)->succs), sequence);
        else gsi_insert_seq_after(&at, sequence, GSI_SAME_STMT);
    }
};

bool has_an_after(gimple *statement) {
    if (!stmt_ends_bb_p(statement)) return true;
    tree result = gimple_get_lhs(statement);
    bool is_abnormal = result && TREE_CODE(result) == SSA_NAME && SSA_NAME_OCCURS_IN_ABNORMAL_PHI(result);
    return !is_abnormal && find_fallthru_edge(gimple_bb(statement)->succs);
}

string callee_name(gimple *call) {
    tree function = gimple_call_fndecl(call);
    string name = function && DECL_NAME(function) ? IDENTIFIER_POINTER(DECL_NAME(function)) : "";
    return name.compare(0, 10, "__builtin_") ? name : name.substr(10);
}

bool is_a_librarys(tree function) {
    return function && (DECL_IN_SYSTEM_HEADER(function) || fndecl_built_in_p(function));
}

bool among(const string &name, const string &names) { return (" " + names + " ").find(" " + name + " ") != string::npos; }
