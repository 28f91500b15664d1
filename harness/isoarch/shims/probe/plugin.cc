// A gcc plugin that puts probes into C, C++ and Fortran. `-fplugin-arg-isoarch-probes=` chooses:
//   values   each value that is stored, passed, returned or tested, with its inputs
//   objects  each pointer that is loaded, by the block that it points into
//   fused    each multiply and add that gcc has contracted, beside the same with two roundings
//   rounded  at the lines in $ISOARCH_CURE, each float goes through memory
//   ordered  at those lines, a call's arguments are evaluated from the left
// A cure of "*" means every line, and those that run are listed.
#define INCLUDE_ALGORITHM
#define INCLUDE_MAP
#define INCLUDE_SET
#define INCLUDE_STRING
#define INCLUDE_VECTOR
#include "gcc-plugin.h"
#include "plugin-version.h"
// These need one another in this order.
#include "tree.h"
#include "context.h"
#include "tree-pass.h"
#include "backend.h"
#include "gimple.h"
#include "gimple-iterator.h"
#include "gimple-fold.h"
#include "ssa.h"
#include "cgraph.h"
#include "fold-const.h"
#include "stringpool.h"
#include "attribs.h"
#include "langhooks.h"
#include "tree-cfg.h"
#include "tree-into-ssa.h"
#include "tree-vector-builder.h"
#include "internal-fn.h"

#include "code.h"
#include "bytes.h"
#include "values.h"
#include "cures.h"
#include "objects.h"

int plugin_is_GPL_compatible;

namespace {

struct Pass : gimple_opt_pass {
    void (*work)();
    bool is_early;

    Pass(const pass_data &data, void (*work)(), bool is_early)
        : gimple_opt_pass(data, g), work(work), is_early(is_early) {}

    unsigned execute(function *) override {
        if (is_early && DECL_IN_SYSTEM_HEADER(current_function_decl)) return 0;
        work();
        if (is_early) cgraph_edge::rebuild_edges();
        mark_virtual_operands_for_renaming(cfun);
        return TODO_update_ssa_only_virtuals;
    }
};

void add(const char *beside, pass_positioning_ops where, void (*work)()) {
    static const pass_data data = {GIMPLE_PASS, "*isoarch", OPTGROUP_NONE, TV_NONE, PROP_ssa, 0, 0, 0, 0};
    register_pass_info info = {new Pass(data, work, !strcmp(beside, "ssa")), beside, 1, where};
    register_callback("isoarch", PLUGIN_PASS_MANAGER_SETUP, nullptr, &info);
}

}  // namespace

int plugin_init(plugin_name_args *plugin, plugin_gcc_version *version) {
    if (strcmp(version->basever, gcc_version.basever) || plugin->argc != 1) return 1;
    register_callback("isoarch", PLUGIN_REGISTER_GGC_ROOTS, nullptr, (void *)ROOTS);
    std::string probes = plugin->argv[0].value;
    if (probes == "values") add("ssa", PASS_POS_INSERT_AFTER, probe_values);
    if (probes == "objects") add("ssa", PASS_POS_INSERT_AFTER, probe_objects);
    if (probes == "rounded") add("ssa", PASS_POS_INSERT_AFTER, round_floats);
    if (probes == "fused") {
        add("widening_mul", PASS_POS_INSERT_BEFORE, remember_what_was_asked_for);
        add("widening_mul", PASS_POS_INSERT_AFTER, offer_two_roundings);
    }
    if (probes == "ordered") {
        register_callback("isoarch", PLUGIN_PRE_GENERICIZE, order_arguments, nullptr);
        add("ssa", PASS_POS_INSERT_AFTER, list_ordered_calls);
    }
    return 0;
}
