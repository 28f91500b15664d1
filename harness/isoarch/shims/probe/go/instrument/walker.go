// Puts probes around a file's expressions. No line moves.
//
// a*b + f(c) becomes Out(&acc[0], In(&acc[0], a)*In(&acc[0], b) + In(&acc[0], f(c)), site): each In
// adds to the hash of the site's inputs, and Out gives that and the value to the table.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"hash/fnv"
	"os"
	"sort"
	"strings"
)

// The low bits of a site's number, as the runtime has them.
const (
	unseen  = 0x80 // It has inputs that can't be hashed.
	mayHide = 0x40 // It is worth a probe even so.
)

type edit struct {
	from, to int
	text     string
}

type walker struct {
	*project
	info  *types.Info
	file  *token.File
	text  []byte
	edits []*edit
	sites bytes.Buffer
	// Of the function that is being walked.
	function, hashes string
	deepest          int
}

func (w *walker) probed(tree *ast.File) []byte {
	w.hashes = "_isoarch.Outside"
	if w.rounded != nil {
		w.round(tree)
	} else {
		w.walk(tree, 0)
		// The runtime joins a package that none of its own imports depends on.
		w.insert(tree.Name.End(), `; import _isoarch "container/ring"`)
	}
	if w.sites.Len() == 0 {
		return nil
	}
	sort.SliceStable(w.edits, func(i, j int) bool { return w.edits[i].from < w.edits[j].from })
	var text []byte
	at := 0
	for _, each := range w.edits {
		text = append(append(text, w.text[at:each.from]...), each.text...)
		text = append(text, strings.Repeat("\n", bytes.Count(w.text[each.from:each.to], []byte("\n")))...)
		at = each.to
	}
	return append(text, w.text[at:]...)
}

func (w *walker) source(node ast.Node) string {
	return string(w.text[w.file.Offset(node.Pos()):w.file.Offset(node.End())])
}

func (w *walker) replace(from, to token.Pos, format string, with ...any) *edit {
	made := &edit{w.file.Offset(from), w.file.Offset(to), fmt.Sprintf(format, with...)}
	w.edits = append(w.edits, made)
	return made
}

func (w *walker) insert(at token.Pos, format string, with ...any) *edit {
	return w.replace(at, at, format, with...)
}

func (w *walker) hash(depth int) string {
	if depth >= w.deepest {
		w.deepest = depth + 1
	}
	return fmt.Sprintf("&%s[%d]", w.hashes, depth)
}

func digest(parts ...any) uint64 {
	hash := fnv.New64a()
	fmt.Fprintln(hash, parts...)
	return hash.Sum64() * 0x9e3779b97f4a7c15
}

// site lists one, and gives its number.
func (w *walker) site(at token.Pos, kind, callee string) uint64 {
	place := w.files.PositionFor(at, false)
	name, function := w.relative(place.Filename), w.function
	if kind == "constant" {
		function = ""
	} else {
		callee = callee[strings.LastIndex(callee, "/")+1:]
	}
	id := digest(name, place.Offset, kind, callee) &^ 0xff
	check(json.NewEncoder(&w.sites).Encode(map[string]any{
		"id": id, "file": name, "line": place.Line, "function": function, "kind": kind,
		"callee": callee,
	}))
	return id
}

func functionName(declared *ast.FuncDecl) string {
	if declared.Recv == nil || len(declared.Recv.List) == 0 {
		return declared.Name.Name
	}
	return strings.TrimPrefix(types.ExprString(declared.Recv.List[0].Type), "*") + "." + declared.Name.Name
}

// walk looks for sites in a node. `depth` counts the sites around it.
func (w *walker) walk(root ast.Node, depth int) {
	ast.Inspect(root, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if w.function = functionName(node); node.Body != nil {
				w.body(node.Body)
			}
			w.function = ""
		case *ast.FuncLit:
			w.body(node.Body)
		case *ast.GenDecl:
			return node.Tok == token.VAR
		case *ast.DeferStmt:
			w.within(node.Call, depth)
		case *ast.GoStmt:
			w.within(node.Call, depth)
		case *ast.ExprStmt:
			w.statement(node.X, depth)
		case *ast.IncDecStmt:
			w.within(node.X, depth)
		case *ast.AssignStmt:
			w.assignment(node, depth)
		case *ast.RangeStmt:
			w.loop(node, depth)
		case *ast.KeyValueExpr:
			// An array's index must stay a constant.
			w.walk(node.Value, depth)
		case ast.Expr:
			if !w.value(node, depth) {
				w.within(node, depth)
			}
		default:
			return node != nil
		}
		return false
	})
}

// within walks the parts of an expression that itself gets no probe, and so may be assigned to.
func (w *walker) within(e ast.Expr, depth int) {
	if known := w.info.Types[e]; known.IsType() || known.Value != nil {
		return
	}
	ast.Inspect(e, func(node ast.Node) bool {
		if part, ok := node.(ast.Expr); ok && node != e && w.isPlaceIn(e, part) {
			w.within(part, depth)
		} else if node != e && node != nil {
			w.walk(node, depth)
		}
		return node == e
	})
}

func (w *walker) isPlaceIn(whole, part ast.Expr) bool {
	switch whole := whole.(type) {
	case *ast.ParenExpr, *ast.SelectorExpr, *ast.StarExpr:
		return w.isUnsafe(part)
	case *ast.UnaryExpr:
		return whole.Op == token.AND
	case *ast.IndexExpr:
		return part == whole.X
	case *ast.SliceExpr:
		return part == whole.X
	}
	return false
}

func (w *walker) body(block *ast.BlockStmt) {
	hashes, deepest, declaration := w.hashes, w.deepest, w.insert(block.Lbrace+1, "")
	w.hashes, w.deepest = "_isoarchHashes", 0
	if w.walk(block, 0); w.deepest > 0 {
		declaration.text = fmt.Sprintf("var _isoarchHashes [%d]_isoarch.Hash;", w.deepest)
	}
	w.hashes, w.deepest = hashes, deepest
}

// The runtime's function for a type. Floats have their own, which leave fusing as it was.
func (w *walker) probeFor(way string, e ast.Expr) string {
	t := w.info.TypeOf(e)
	if plain, ok := t.(*types.Basic); ok && way != "Out" && isFloat(t) {
		return "_isoarch." + way + plain.Name()
	} else if ok && isScalar(t) && w.isUntyped(e) {
		return "_isoarch." + way + "[" + types.Typ[plain.Kind()].Name() + "]"
	} else if w.isUntyped(e) {
		return ""
	} else if isScalar(t) {
		return "_isoarch." + way
	} else if isData(t, 3) || way == "Out" && t != nil && t.String() == "time.Time" {
		return "_isoarch." + way + "Data"
	}
	return ""
}

func (w *walker) fuses() bool {
	return w.arch != "386" && (w.arch != "amd64" || os.Getenv("GOAMD64") >= "v3")
}

// value puts a probe around an expression, if it is a site.
func (w *walker) value(e ast.Expr, depth int) bool {
	known, way := w.info.Types[e], "Out"
	if w.isProduct(e) && w.fuses() {
		way = "Watch"
	}
	call, isCall := e.(*ast.CallExpr)
	name, isOwn := "", false
	if isCall {
		name, isOwn = w.callee(call)
	}
	isMethod := isCall && w.receiver(call) != nil
	if unordered.MatchString(name) && strings.HasPrefix(name, "os.") == isMethod {
		return w.listing(call, name, depth)
	}
	if fills.MatchString(name) && len(call.Args) == 1 && !isMethod && w.isPure(call.Args[0]) {
		w.insert(e.Pos(), "_isoarch.Filled(_isoarch.Both(")
		w.insert(e.End(), "), %s, %#x)", w.source(call.Args[0]), w.site(e.Pos(), "call", name)|unseen|mayHide)
		return true
	}
	probe, closing := w.probeFor(way, e), ""
	if pair, ok := known.Type.(*types.Tuple); ok && isCall && pair.Len() == 2 {
		if isScalar(pair.At(0).Type()) && isScalar(pair.At(1).Type()) {
			probe, closing = "_isoarch.OutBoth", ")"
		}
	}
	if pointer, ok := w.underlying(e).(*types.Pointer); ok && w.isUnsafe(e) && isData(pointer.Elem(), 2) {
		probe = "_isoarch.OutView"
	}
	_, isSlice := w.underlying(e).(*types.Slice)
	kind, at, flags := "", e.Pos(), uint64(0)
	switch {
	case probe == "" || !known.IsValue():
	case known.Value != nil:
		if at = w.wordSizeIn(e, w.info); at.IsValid() && isScalar(known.Type) {
			kind = "constant"
		}
	case w.isUnsafe(e) && isCall && basic(known.Type).Kind() == types.Uintptr:
		kind, flags = "address", unseen|mayHide
	case w.isUnsafe(e):
		kind, flags = "memory", unseen|mayHide
	case w.operands(e) != nil && w.truncates(e):
		kind = "cast"
	case w.operands(e) != nil:
		kind = "arithmetic"
	case name == "" || isOwn || basic(known.Type).Kind() == types.String:
	case stateful.MatchString(name):
		kind, flags = "call", unseen|mayHide
	case w.assembly[name] || byOrder.MatchString(name):
		kind, flags = "call", mayHide
	case !isSlice:
		kind = "call"
	}
	if kind == "" {
		return false
	}
	hash := w.hash(depth)
	if kind == "constant" {
		// All the uses of a constant are one site, and each is told by an input.
		use := digest(w.relative(w.file.Name()), w.file.Offset(e.Pos()))
		name = types.ExprString(e)
		hash = fmt.Sprintf("_isoarch.With(%s, %#x)", hash, use)
	}
	if w.insert(e.Pos(), "%s(%s, ", probe, hash); closing != "" {
		w.insert(e.Pos(), "_isoarch.Both(")
	}
	switch kind {
	case "memory", "address":
		w.within(e, depth+1)
	case "arithmetic", "cast":
		flags |= w.arithmetic(e, e, depth)
	case "call":
		flags |= w.arguments(call, name, depth)
	}
	w.insert(e.End(), "%s, %#x)", closing, w.site(at, kind, name)|flags)
	return true
}

func (w *walker) underlying(e ast.Expr) types.Type {
	if t := w.info.TypeOf(e); t != nil {
		return t.Underlying()
	}
	return nil
}

// arithmetic hashes the leaves of `e`. What starts on another line than `site` is its own site.
func (w *walker) arithmetic(site ast.Node, e ast.Expr, depth int) (flags uint64) {
	isApart := w.file.Line(e.Pos()) != w.file.Line(site.Pos()) && !w.isProduct(e) && !w.isUntyped(e)
	if w.operands(e) == nil || w.info.Types[e].Value != nil || isApart {
		return w.input(e, depth, 0)
	}
	for _, each := range w.operands(e) {
		flags |= w.arithmetic(site, each, depth)
	}
	return
}

// input hashes `e`. Of a slice it takes `most` elements, all if that is -1, or only a short one if 0.
func (w *walker) input(e ast.Expr, depth, most int) uint64 {
	known, probe := w.info.Types[e], w.probeFor("In", e)
	if known.Value != nil && !w.wordSizeIn(e, w.info).IsValid() || known.IsNil() {
		return 0
	}
	if probe == "" {
		w.walk(e, depth+1)
		return unseen
	}
	w.insert(e.Pos(), "%s(%s, ", probe, w.hash(depth))
	w.walk(e, depth+1)
	if strings.HasSuffix(probe, "Data") {
		w.insert(e.End(), ", %d", most)
	}
	w.insert(e.End(), ")")
	return 0
}

func (w *walker) receiver(call *ast.CallExpr) ast.Expr {
	if method, ok := bare(call.Fun).(*ast.SelectorExpr); ok && w.info.Types[method.X].IsValue() {
		return method.X
	}
	return nil
}

func (w *walker) arguments(call *ast.CallExpr, name string, depth int) (flags uint64) {
	verb, most := bytesOf(name)
	if verb == "Append" && len(call.Args) == 2 {
		w.walk(call.Args[0], depth+1)
		return w.input(call.Args[1], depth, 0) | uint64(most)
	} else if w.assembly[name] {
		most = -1
	}
	if receiver := w.receiver(call); receiver != nil && most <= 0 && !strings.HasPrefix(name, "C.") {
		method := w.info.Uses[bare(call.Fun).(*ast.SelectorExpr).Sel].Type().(*types.Signature)
		if _, byPointer := method.Recv().Type().(*types.Pointer); byPointer {
			flags = unseen
			w.within(receiver, depth+1)
		} else {
			flags = w.input(receiver, depth, most)
		}
	}
	for _, each := range call.Args {
		flags |= w.input(each, depth, most)
	}
	return
}

// statement has the bytes probed that a call such as PutUint32 leaves.
func (w *walker) statement(e ast.Expr, depth int) {
	if call, ok := e.(*ast.CallExpr); ok && len(call.Args) == 2 {
		name, _ := w.callee(call)
		if verb, count := bytesOf(name); verb == "Put" && w.isPure(call.Args[0]) {
			w.insert(e.Pos(), "func() { ")
			flags := w.input(call.Args[1], depth, 0) | mayHide
			w.insert(e.End(), "; _isoarch.Wrote(%s, (%s)[:%d], %#x) }()",
				w.hash(depth), w.source(call.Args[0]), count, w.site(e.Pos(), "call", name)|flags)
			return
		}
	}
	if call, ok := e.(*ast.CallExpr); ok {
		if name, _ := w.callee(call); fills.MatchString(name) && w.value(e, depth) {
			return
		}
	}
	w.within(bare(e), depth)
}

// assignment writes x += y out as x = x + (y), so that the sum is a site.
func (w *walker) assignment(node *ast.AssignStmt, depth int) {
	left, right := node.Lhs[0], node.Rhs[0]
	_, isName := left.(*ast.Ident)
	// A call may change what is assigned to, which Go then reads after it.
	isSite := node.Tok != token.ASSIGN && node.Tok != token.DEFINE && w.isPure(left) &&
		isNumber(w.info.TypeOf(left)) && (isName || !w.callsOwn(right))
	if len(node.Lhs) == 1 && node.Tok == token.ASSIGN && w.isUnsafe(left) && isScalar(w.info.TypeOf(left)) {
		w.insert(left.Pos(), "_isoarch.Store(&")
		w.within(left, depth)
		w.replace(left.End(), right.Pos(), ", ")
		w.walk(right, depth)
		w.insert(node.End(), ", %#x)", w.site(left.Pos(), "memory", ""))
		return
	} else if !isSite {
		for _, each := range node.Lhs {
			w.within(each, depth)
		}
		for _, each := range node.Rhs {
			w.walk(each, depth)
		}
		return
	}
	way, operator := "Out", strings.TrimSuffix(node.Tok.String(), "=")
	if (operator == "*" || operator == "/") && isFloat(w.info.TypeOf(left)) && w.fuses() {
		way = "Watch"
	}
	w.replace(node.TokPos, node.TokPos+token.Pos(len(operator)+1), "= %s(%s, %s(%[2]s, %[4]s) %s (",
		w.probeFor(way, left), w.hash(depth), w.probeFor("In", left), w.source(left), operator)
	flags := w.arithmetic(node, right, depth)
	w.insert(node.End(), "), %#x)", w.site(node.TokPos, "arithmetic", "")|flags)
}

func (w *walker) loop(node *ast.RangeStmt, depth int) {
	var names, values []string
	for i, each := range []ast.Expr{node.Key, node.Value} {
		if each != nil && w.source(each) != "_" {
			names = append(names, w.source(each))
			values = append(values, "_isoarchEntry."+[]string{"Key", "Value"}[i])
		}
	}
	if _, isMap := w.underlying(node.X).(*types.Map); !isMap || names == nil {
		w.walk(node.X, depth)
		w.walk(node.Body, depth)
		return
	}
	w.replace(node.For, node.X.Pos(), "for _isoarchEntry := _isoarch.Range(")
	w.walk(node.X, depth)
	w.insert(node.X.End(), ", %#x); _isoarchEntry.Next();", w.site(node.X.Pos(), "order", ""))
	w.insert(node.Body.Lbrace, "{ %s %s %s; ", strings.Join(names, ", "), node.Tok, strings.Join(values, ", "))
	w.walk(node.Body, depth)
	w.insert(node.End(), "}")
}

// listing has a library's keys, values or names probed for their order.
func (w *walker) listing(call *ast.CallExpr, name string, depth int) bool {
	opening, closing := "_isoarch.Slice(", ""
	switch w.underlying(call).(type) {
	case *types.Signature:
		opening = "_isoarch.Sequence("
	case *types.Tuple:
		opening, closing = "_isoarch.Listing(_isoarch.Both(", ")"
	}
	w.insert(call.Pos(), "%s", opening)
	w.within(call, depth)
	w.insert(call.End(), "%s, %#x)", closing, w.site(call.Pos(), "order", name))
	return true
}

// round lists the lines that have products, and converts those of the chosen lines explicitly.
func (w *walker) round(root ast.Node) {
	ast.Inspect(root, func(node ast.Node) bool {
		if declared, ok := node.(*ast.FuncDecl); ok {
			w.function = functionName(declared)
		} else if e, ok := node.(*ast.BinaryExpr); ok && w.isProduct(e) {
			if t, ok := w.info.TypeOf(e).(*types.Basic); ok {
				w.site(e.OpPos, "product", "")
				line := w.files.PositionFor(e.OpPos, false).Line
				if w.rounded[fmt.Sprint(w.relative(w.file.Name()), ":", line)] {
					w.insert(e.Pos(), "%s(", t.Name())
					w.insert(e.End(), ")")
				}
			}
		}
		return true
	})
}
