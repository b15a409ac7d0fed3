package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// ContractPath is where the AIO contract is, if it is anywhere.
func ContractPath() string {
	return filepath.Join(Root(), "..", "shared", "aio", "openapi-full.json")
}

// NeedContract makes the test depend on the contract.
func NeedContract(t testing.TB) {
	t.Helper()
	if _, err := os.Stat(ContractPath()); err != nil {
		Missing(t, "the AIO contract at ../shared/aio/openapi-full.json")
	}
}

// operation is one of the contract's, with its replies' schemas by status.
type operation struct {
	method  string
	path    *regexp.Regexp
	replies map[string]*jsonschema.Schema
}

// pointer writes a route's path as one step of a JSON pointer in a URL.
var pointer = strings.NewReplacer("/", "~1", "{", "%7B", "}", "%7D")

var contract = sync.OnceValues(func() ([]operation, error) {
	file, err := os.Open(ContractPath())
	if err != nil {
		return nil, nil
	}
	defer file.Close()
	doc, err := jsonschema.UnmarshalJSON(file)
	if err != nil {
		return nil, err
	}
	// Sandhost's languages are open to whatever plugins declare.
	delete(doc.(J)["components"].(J)["schemas"].(J)["Language"].(J), "enum")
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("contract:///", doc); err != nil {
		return nil, err
	}
	var operations []operation
	for path, methods := range doc.(J)["paths"].(J) {
		pattern := regexp.MustCompile("^" + regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "[^/]+") + "$")
		for method, spec := range methods.(J) {
			op := operation{method: strings.ToUpper(method), path: pattern, replies: map[string]*jsonschema.Schema{}}
			for status, reply := range spec.(J)["responses"].(J) {
				if content, _ := reply.(J)["content"].(J); content["application/json"] == nil {
					continue
				}
				location := fmt.Sprintf("contract:///#/paths/%s/%s/responses/%s/content/application~1json/schema", pointer.Replace(path), method, status)
				if op.replies[status], err = compiler.Compile(location); err != nil {
					return nil, err
				}
			}
			operations = append(operations, op)
		}
	}
	return operations, nil
})

func checkContract(method, path string, status int, body any) error {
	operations, err := contract()
	for _, op := range operations {
		if schema := op.replies[strconv.Itoa(status)]; schema != nil && op.method == method && op.path.MatchString(path) {
			if err := schema.Validate(body); err != nil {
				return fmt.Errorf("the reply breaks the contract: %w", err)
			}
		}
	}
	return err
}
