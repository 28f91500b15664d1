// What kind of thing an expression is.
package main

import (
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"strings"
)

var (
	wordSized = regexp.MustCompile(
		`^(unsafe\.(Sizeof|Alignof|Offsetof)|math\.(M..Int|MaxUint)|.*\.(Uint|Int)Size)$`)
	// These give what their arguments don't decide.
	stateful = regexp.MustCompile(
		`^(time\.(Now|Since|Until)|(os|runtime|syscall|hash/maphash|math/rand(/v2)?|C)\..*` +
			`|reflect\.(Size|Align|Bits|Pointer|UnsafeAddr)|golang\.org/x/sys/.*)$`)
	unordered = regexp.MustCompile(
		`^((golang\.org/x/exp/)?maps\.(Keys|Values)|os\.(Readdirnames|Readdir|ReadDir))$`)
	fills   = regexp.MustCompile(`^(crypto|math)/rand\.Read$`)
	byOrder = regexp.MustCompile(`^encoding/binary\.(Put|Append|)Uint(16|32|64)$`)
)

// For a call such as PutUint32, its verb and how many bytes it takes.
func bytesOf(callee string) (verb string, count int) {
	if found := byOrder.FindStringSubmatch(callee); found != nil {
		return found[1], map[string]int{"16": 2, "32": 4, "64": 8}[found[2]]
	}
	return
}

func (w *walker) truncates(e ast.Expr) bool {
	return w.has(e, func(node ast.Node) bool {
		call, ok := node.(*ast.CallExpr)
		return ok && w.operands(call) != nil && isFloat(w.info.TypeOf(call.Args[0])) &&
			basic(w.info.TypeOf(call)).Info()&types.IsInteger != 0
	})
}

func qualified(object types.Object) string {
	if object == nil || object.Pkg() == nil {
		return ""
	}
	return object.Pkg().Path() + "." + object.Name()
}

func bare(e ast.Expr) ast.Expr {
	if inner, ok := e.(*ast.ParenExpr); ok {
		return bare(inner.X)
	}
	return e
}

// learn notes a package's assembly, and where each constant takes up the word size.
func (p *project) learn(trees []*ast.File, info *types.Info) {
	for known := -1; known < len(p.wordy); {
		known = len(p.wordy)
		for _, tree := range trees {
			ast.Inspect(tree, func(node ast.Node) bool {
				if each, ok := node.(*ast.FuncDecl); ok && each.Body == nil {
					p.assembly[qualified(info.Defs[each.Name])] = true
				}
				if each, ok := node.(*ast.ValueSpec); ok && len(each.Values) == len(each.Names) {
					for i, name := range each.Names {
						constant, ok := info.Defs[name].(*types.Const)
						if at := p.wordSizeIn(each.Values[i], info); ok && at.IsValid() {
							p.wordy[qualified(constant)] = at
						}
					}
				}
				return true
			})
		}
	}
}

func (p *project) wordSizeIn(e ast.Expr, info *types.Info) (at token.Pos) {
	ast.Inspect(e, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.Ident:
			name := qualified(info.Uses[node])
			if _, ok := info.Uses[node].(*types.Builtin); ok {
				name = "unsafe." + node.Name
			}
			if _, ok := info.Uses[node].(*types.Const); ok && p.wordy[name].IsValid() {
				at = p.wordy[name]
			} else if wordSized.MatchString(name) {
				at = node.Pos()
			}
		case *ast.UnaryExpr:
			kind := basic(info.TypeOf(node)).Kind()
			if node.Op == token.XOR && (kind == types.Uint || kind == types.Uintptr) {
				at = node.Pos()
			}
		}
		return !at.IsValid()
	})
	return
}

func basic(t types.Type) *types.Basic {
	if t != nil {
		if found, ok := t.Underlying().(*types.Basic); ok {
			return found
		}
	}
	return types.Typ[types.Invalid]
}

func isScalar(t types.Type) bool {
	info := basic(t).Info()
	_, isParameter := t.(*types.TypeParam)
	isPlain := info&(types.IsInteger|types.IsFloat|types.IsBoolean) != 0
	return isParameter || isPlain && info&types.IsUntyped == 0
}

// Whether it holds only numbers and text, to this depth.
func isData(t types.Type, depth int) bool {
	if t == nil || depth == 0 {
		return false
	}
	switch inner := t.Underlying().(type) {
	case *types.Basic:
		return inner.Info()&types.IsConstType != 0 && inner.Info()&types.IsUntyped == 0
	case *types.Array:
		return inner.Len() <= 64 && isData(inner.Elem(), depth-1)
	case *types.Slice:
		return isData(inner.Elem(), depth-1)
	case *types.Struct:
		for i := 0; i < inner.NumFields(); i++ {
			if !isData(inner.Field(i).Type(), depth-1) {
				return false
			}
		}
		return true
	}
	return false
}

// The function that is called, as in "math.Exp". A method has its package's name too.
func (w *walker) callee(call *ast.CallExpr) (name string, isOwn bool) {
	switch fun := bare(call.Fun).(type) {
	case *ast.IndexExpr:
		return w.callee(&ast.CallExpr{Fun: fun.X})
	case *ast.SelectorExpr:
		if first, ok := fun.X.(*ast.Ident); ok && first.Name == "C" {
			return "C." + fun.Sel.Name, false
		}
		return w.callee(&ast.CallExpr{Fun: fun.Sel})
	case *ast.Ident:
		if function, ok := w.info.Uses[fun].(*types.Func); ok && function.Pkg() != nil {
			name = qualified(function)
			return name, w.own[function.Pkg().Path()] && !w.assembly[name]
		}
		_, isBuiltin := w.info.Uses[fun].(*types.Builtin)
		return "", !isBuiltin && !w.info.Types[call.Fun].IsType()
	}
	return "", !w.info.Types[call.Fun].IsType()
}

func (w *walker) has(e ast.Expr, test func(ast.Node) bool) (found bool) {
	ast.Inspect(e, func(node ast.Node) bool {
		found = found || test(node)
		return !found
	})
	return
}

// Whether it may be evaluated twice.
func (w *walker) isPure(e ast.Expr) bool {
	return !strings.Contains(w.source(e), "\n") && !w.has(e, func(node ast.Node) bool {
		call, isCall := node.(*ast.CallExpr)
		unary, isUnary := node.(*ast.UnaryExpr)
		return isCall && !w.info.Types[call.Fun].IsType() || isUnary && unary.Op == token.ARROW
	})
}

func (w *walker) callsOwn(e ast.Expr) bool {
	return w.has(e, func(node ast.Node) (isOwn bool) {
		if call, ok := node.(*ast.CallExpr); ok {
			_, isOwn = w.callee(call)
		}
		return
	})
}

// Whether it takes memory for another type, or an address for a number.
func (w *walker) isUnsafe(e ast.Expr) bool {
	switch e := e.(type) {
	case *ast.ParenExpr:
		return w.isUnsafe(e.X)
	case *ast.StarExpr:
		return w.isUnsafe(e.X)
	case *ast.IndexExpr:
		return w.isUnsafe(e.X)
	case *ast.SliceExpr:
		return w.isUnsafe(e.X)
	case *ast.CallExpr:
		if len(e.Args) == 1 && w.info.Types[e.Fun].IsType() {
			return basic(w.info.TypeOf(e.Args[0])).Kind() == types.UnsafePointer
		}
		return w.source(e.Fun) == "unsafe.Slice"
	}
	return false
}

// Whether its type is decided by where it stands, as with 1<<n.
func (w *walker) isUntyped(e ast.Expr) bool {
	switch e := bare(e).(type) {
	case *ast.BinaryExpr:
		if e.Op.Precedence() <= token.EQL.Precedence() {
			return true
		}
		return w.isUntyped(e.X) && (e.Op == token.SHL || e.Op == token.SHR || w.isUntyped(e.Y))
	case *ast.UnaryExpr:
		return w.isUntyped(e.X)
	}
	return w.info.Types[e].Value != nil
}

func (w *walker) isProduct(e ast.Expr) bool {
	switch e := bare(e).(type) {
	case *ast.UnaryExpr:
		return e.Op != token.ARROW && w.isProduct(e.X)
	case *ast.BinaryExpr:
		// A division by a power of two becomes one.
		scales := e.Op == token.MUL || e.Op == token.QUO && w.info.Types[e.Y].Value != nil
		return scales && w.info.Types[e].Value == nil && isFloat(w.info.TypeOf(e))
	}
	return false
}

func isFloat(t types.Type) bool { return basic(t).Info()&types.IsFloat != 0 }

// The operands of arithmetic, or of a conversion between numbers.
func (w *walker) operands(e ast.Expr) []ast.Expr {
	switch e := e.(type) {
	case *ast.ParenExpr:
		if w.operands(e.X) != nil {
			return []ast.Expr{e.X}
		}
	case *ast.UnaryExpr:
		if e.Op == token.SUB || e.Op == token.XOR || e.Op == token.ADD {
			return []ast.Expr{e.X}
		}
	case *ast.BinaryExpr:
		if e.Op.Precedence() > token.EQL.Precedence() && isNumber(w.info.TypeOf(e)) {
			return []ast.Expr{e.X, e.Y}
		}
	case *ast.CallExpr:
		if w.info.Types[e.Fun].IsType() && len(e.Args) == 1 && isNumber(w.info.TypeOf(e.Args[0])) {
			if isNumber(w.info.TypeOf(e)) {
				return e.Args
			}
		}
	}
	return nil
}

func isNumber(t types.Type) bool { return isScalar(t) || basic(t).Info()&types.IsNumeric != 0 }
