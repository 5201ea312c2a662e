package wire

import (
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/lexer"
	"github.com/vektah/gqlparser/v2/parser"

	"github.com/egress-pep/egress-pep/mission"
)

const (
	// maxCallBytes is low because each grant on the endpoint parses the call anew.
	maxCallBytes  = 1 << 20
	maxTokens     = 10_000
	maxValueDepth = 32
)

// call is one GraphQL request, in which each name has one meaning.
type call struct {
	operation *ast.OperationDefinition
	fragments map[string]*ast.FragmentDefinition
	// variables holds each declared one. Its Kind is zero if it has no value.
	variables map[string]mission.Value
	// expanded is the size of the variables, counted at each use.
	expanded int
}

func readCall(r Request) (*call, error) {
	members, err := readEnvelope(r)
	if err != nil {
		return nil, err
	}
	var query, operationName, variables mission.Value
	for _, m := range members {
		switch kind := m.Value.Kind; {
		case m.Name == "query" && kind == mission.String:
			query = m.Value
		case m.Name == "operationName" && (kind == mission.String || kind == mission.Null):
			operationName = m.Value
		case m.Name == "variables" && (kind == mission.Object || kind == mission.Null):
			variables = m.Value
		default:
			return nil, violation("a GraphQL call must be a JSON object of query, variables and operationName alone")
		}
	}
	c, err := parseDocument(query.Text)
	if err != nil {
		return nil, err
	}
	if operationName.Kind == mission.String && operationName.Text != "" && operationName.Text != c.operation.Name {
		return nil, violation("operationName is not the name of the call's operation")
	}
	return c, c.bind(variables.Members)
}

func readEnvelope(r Request) ([]mission.Param, error) {
	if r.Query != "" {
		return nil, violation("a GraphQL call takes no query in its URL")
	}
	return readParams(r)
}

func parseDocument(query string) (*call, error) {
	source := &ast.Source{Input: query}
	if err := checkTokens(source); err != nil {
		return nil, err
	}
	// The parser's message is withheld, since it quotes the input.
	document, err := parser.ParseQueryWithTokenLimit(source, maxTokens)
	if err != nil {
		return nil, violation("the GraphQL query does not parse")
	}
	if len(document.Operations) != 1 || document.Operations[0].Operation == ast.Subscription {
		return nil, violation("a GraphQL call must hold exactly one query or mutation")
	}
	c := &call{operation: document.Operations[0], fragments: map[string]*ast.FragmentDefinition{}}
	for _, fragment := range document.Fragments {
		if c.fragments[fragment.Name] != nil || len(fragment.VariableDefinition) > 0 {
			return nil, violation("a GraphQL fragment is defined twice, or has variables of its own")
		}
		c.fragments[fragment.Name] = fragment
	}
	return c, nil
}

// checkTokens refuses what servers read in different ways: where a comment or a
// block string ends, and what a directive of their own does.
func checkTokens(source *ast.Source) error {
	tokens, previous := lexer.New(source), lexer.Invalid
	for range maxTokens {
		token, err := tokens.ReadToken()
		switch {
		case err != nil:
			return violation("the GraphQL query does not parse")
		case token.Kind == lexer.EOF:
			return nil
		case token.Kind == lexer.Comment, token.Kind == lexer.BlockString:
			return violation("the GraphQL query has a comment or a block string, so remove it or pass the text as a variable")
		case previous == lexer.At && token.Value != "include" && token.Value != "skip":
			return violation("the GraphQL query has a directive other than @include and @skip")
		}
		previous = token.Kind
	}
	return violation("the GraphQL query has more than %d tokens", maxTokens)
}

// bind gives each declared variable the request's value, or else its default.
func (c *call) bind(given []mission.Param) (err error) {
	supplied := map[string]mission.Value{}
	for _, variable := range given {
		supplied[variable.Name] = variable.Value
	}
	c.variables = map[string]mission.Value{}
	for _, declared := range c.operation.VariableDefinitions {
		if _, repeated := c.variables[declared.Variable]; repeated {
			return violation("a GraphQL variable is declared twice")
		}
		value, ok := supplied[declared.Variable]
		if declared.DefaultValue != nil && value.Kind == mission.Null {
			// Older servers put the default in a null's place, and newer ones do not.
			value = mission.Value{Kind: ambiguous}
		} else if declared.DefaultValue != nil && !ok {
			if value, err = c.value(declared.DefaultValue, 0); err != nil {
				return err
			}
		}
		c.variables[declared.Variable] = value
	}
	return nil
}

// ambiguous marks a variable that a root field's arguments cannot use.
const ambiguous = ^mission.Kind(0)

// arguments returns a field's arguments as one object.
func (c *call) arguments(field *ast.Field) (mission.Value, error) {
	object := &ast.Value{Kind: ast.ObjectValue}
	for _, argument := range field.Arguments {
		object.Children = append(object.Children, &ast.ChildValue{Name: argument.Name, Value: argument.Value})
	}
	return c.value(object, 0)
}

var literalKinds = map[ast.ValueKind]mission.Kind{
	ast.IntValue: mission.Number, ast.FloatValue: mission.Number, ast.StringValue: mission.String,
	ast.EnumValue: mission.String, ast.BooleanValue: mission.Bool, ast.NullValue: mission.Null,
}

// value resolves a literal. A variable that has no value gives the zero Value.
func (c *call) value(literal *ast.Value, depth int) (v mission.Value, err error) {
	switch literal.Kind {
	case ast.Variable:
		var declared bool
		if v, declared = c.variables[literal.Raw]; !declared || v.Kind == ambiguous {
			return v, violation("a GraphQL variable is not declared, or is null although it has a default")
		}
	case ast.ListValue, ast.ObjectValue:
		if depth > maxValueDepth {
			return v, violation("a GraphQL argument is nested more than %d deep", maxValueDepth)
		}
		return c.composite(literal, depth)
	default:
		v = mission.Value{Kind: literalKinds[literal.Kind], Text: literal.Raw, Size: len(literal.Raw)}
	}
	return v, c.charge(v.Size)
}

// charge bounds what repeated variables and fragments can make of a short call.
func (c *call) charge(size int) error {
	if c.expanded += 1 + size; c.expanded > maxCallBytes {
		return violation("the GraphQL arguments are too large once their variables are filled in")
	}
	return nil
}

func (c *call) composite(literal *ast.Value, depth int) (mission.Value, error) {
	v := mission.Value{Kind: mission.Object, Size: len("{}")}
	if literal.Kind == ast.ListValue {
		v.Kind = mission.List
	}
	seen := map[string]bool{}
	for _, child := range literal.Children {
		part, err := c.value(child.Value, depth+1)
		if err != nil {
			return v, err
		}
		v.Size += len(child.Name) + part.Size + len(",")
		switch folded := strings.ToLower(child.Name); {
		case v.Kind == mission.List && part.Kind == 0:
			v.Items = append(v.Items, mission.Value{Kind: mission.Null, Text: "null", Size: len("null")})
		case v.Kind == mission.List:
			v.Items = append(v.Items, part)
		case seen[folded]:
			return v, violation("a GraphQL argument is given twice")
		default:
			if seen[folded] = true; part.Kind != 0 {
				v.Members = append(v.Members, mission.Param{Name: child.Name, Value: part})
			}
		}
	}
	return v, c.charge(len(literal.Children))
}
