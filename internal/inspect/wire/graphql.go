package wire

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/egress-pep/egress-pep/mission"
)

const (
	maxSelectionDepth = 32
	// maxSelections counts a fragment's fields each time that it is spread.
	maxSelections = 10_000
)

// graphQL is the graphql format.
type graphQL struct {
	// views maps each field that may be selected to the view of its result, or
	// to "" for a leaf. A view is not a type of the schema: one type can have a
	// wide view along one edge, and a narrow one along another.
	views  map[string]map[string]string
	checks []check
}

func compileGraphQL(config []byte) (Format, error) {
	var keys struct {
		Format string            `json:"format"`
		Fields map[string]string `json:"fields"`
		checkKeys
	}
	if err := decodeConfig(config, &keys); err != nil {
		return nil, err
	}
	g := &graphQL{views: map[string]map[string]string{}}
	for view, fields := range keys.Fields {
		g.views[view] = map[string]string{}
		for entry := range strings.FieldsSeq(fields) {
			field, next, descends := strings.Cut(entry, ":")
			if _, known := keys.Fields[next]; descends && (!known || next == "") {
				return nil, fmt.Errorf("wire.fields.%s: %s leads to a view that is not listed", view, entry)
			}
			if _, repeated := g.views[view][field]; repeated {
				return nil, fmt.Errorf("wire.fields.%s lists %s twice", view, field)
			}
			g.views[view][field] = next
		}
	}
	roots := map[string]string{}
	maps.Copy(roots, g.views[string(ast.Query)])
	maps.Copy(roots, g.views[string(ast.Mutation)])
	if len(roots) == 0 {
		return nil, errors.New("wire.fields needs the root fields, under query or mutation")
	}
	var err error
	g.checks, err = keys.compile()
	for _, c := range g.checks {
		root, below := c.root()
		if _, listed := roots[root]; !listed || len(below) == 0 {
			return nil, fmt.Errorf("wire names %s, which is not an argument of a listed root field", c.name)
		}
	}
	return g, err
}

func (g *graphQL) Read(r Request) (Reading, error) {
	c, err := readCall(r)
	if err != nil {
		return Reading{}, err
	}
	roots, err := g.rootsOf(c)
	if err != nil {
		return Reading{}, err
	}
	var reading Reading
	for _, root := range roots {
		arguments, err := c.arguments(root)
		if err != nil {
			return Reading{}, err
		}
		for _, c := range g.checks {
			if name, below := c.root(); name == root.Name {
				if arguments, err = c.apply(r.Identify, arguments, below); err != nil {
					return Reading{}, err
				}
			}
		}
		reading.Params = appendRoot(reading.Params, root.Name, arguments)
	}
	// A root that never has arguments leaves nothing to judge.
	reading.Params = slices.DeleteFunc(reading.Params, func(root mission.Param) bool {
		return !slices.ContainsFunc(root.Value.Items, func(use mission.Value) bool { return len(use.Members) > 0 })
	})
	return reading, nil
}

// appendRoot keeps the uses of one root field in a list, whose elements must each
// satisfy the rules: one use cannot supply the argument that another leaves out.
func appendRoot(params []mission.Param, name string, arguments mission.Value) []mission.Param {
	at := slices.IndexFunc(params, func(p mission.Param) bool { return p.Name == name })
	if at < 0 {
		at, params = len(params), append(params, mission.Param{Name: name, Value: mission.Value{Kind: mission.List}})
	}
	uses := &params[at].Value
	uses.Items, uses.Size = append(uses.Items, arguments), uses.Size+arguments.Size
	return params
}

// rootsOf checks the whole selection against the views, and returns its root fields.
func (g *graphQL) rootsOf(c *call) ([]*ast.Field, error) {
	w := walk{views: g.views, fragments: c.fragments, listed: map[int]bool{}}
	if err := w.selections(c.operation.SelectionSet, string(c.operation.Operation), nil, 0); err != nil {
		return nil, err
	}
	if len(w.missing) > 0 {
		return nil, w.unlisted()
	}
	// Each root of a mutation is a write, and a request is charged for one.
	if c.operation.Operation == ast.Mutation && len(w.roots) != 1 {
		return nil, violation("a GraphQL mutation must have exactly one root field, so send each on its own")
	}
	return w.roots, nil
}

type walk struct {
	views     map[string]map[string]string
	fragments map[string]*ast.FragmentDefinition
	roots     []*ast.Field
	visited   int
	// listed says, for each field by its place in the query, whether the views had it.
	listed  map[int]bool
	missing []missingField
}

// selections ignores type conditions, aliases and directives: at most they leave
// out or rename what is checked here.
func (w *walk) selections(set ast.SelectionSet, view string, path []string, depth int) (err error) {
	for _, selection := range set {
		if w.visited++; w.visited > maxSelections || depth > maxSelectionDepth {
			return violation("the GraphQL call is too large or too deep once its fragments are expanded")
		}
		switch s := selection.(type) {
		case *ast.Field:
			err = w.field(s, view, path, depth)
		case *ast.InlineFragment:
			err = w.selections(s.SelectionSet, view, path, depth+1)
		case *ast.FragmentSpread:
			fragment := w.fragments[s.Name]
			if fragment == nil {
				return violation("the GraphQL call spreads a fragment that it does not define")
			}
			err = w.selections(fragment.SelectionSet, view, path, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) field(f *ast.Field, view string, path []string, depth int) error {
	next, listed := w.views[view][f.Name]
	if len(path) == 0 {
		w.roots = append(w.roots, f)
	} else if f.Name == "__typename" {
		listed = true
	}
	path = append(path, f.Name)
	place := f.Position.Start
	before, met := w.listed[place]
	if !listed || (next == "" && len(f.SelectionSet) > 0) {
		if w.listed[place] = false; len(w.missing) < maxMissing {
			w.missing = append(w.missing, missingField{place, strings.Join(path, ".")})
		}
		return nil
	}
	// A fragment's field can be met along several edges.
	w.listed[place] = before || !met
	return w.selections(f.SelectionSet, next, path, depth+1)
}
