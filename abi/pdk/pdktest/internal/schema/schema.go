// Package schema validates a handler's input for the fake host.
//
// The server uses a library for this. The fake cannot, as a plugin's copy of the
// PDK must build from the standard library alone. This validator has the keywords
// of JSON Schema that manifests use, and names any other that it meets.
package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sandhost/sandhost/abi/rules"
)

type object = map[string]any

var annotations = strings.Fields("$comment $defs $id $schema default deprecated description examples readOnly title writeOnly")

// Validate lists the faults of input. The schema is as encoding/json decodes it.
// Skipped is told of each keyword or format that was not checked.
func Validate(schema, input map[string]any, skipped func(what string)) []rules.FieldError {
	var value any // with every number as a float64, like the schema's
	text, err := json.Marshal(input)
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	if err != nil {
		return []rules.FieldError{rules.WrongValue(nil, err.Error())}
	}
	return validator{skipped}.check(schema, value, nil)
}

type validator struct{ skipped func(what string) }

func wrong(path []string, format string, args ...any) []rules.FieldError {
	return []rules.FieldError{rules.WrongValue(path, fmt.Sprintf(format, args...))}
}

func below(path []string, name string) []string { return append(slices.Clip(path), name) }

// asList takes a single value as a list of one.
func asList(value any) []any {
	if list, ok := value.([]any); ok {
		return list
	}
	return []any{value}
}

func (v validator) check(schema, value any, path []string) (faults []rules.FieldError) {
	if schema == false {
		return wrong(path, "false schema")
	}
	keywords, _ := schema.(object)
	if fault := checkType(keywords["type"], value, path); fault != nil {
		return fault
	}
	for _, keyword := range slices.Sorted(maps.Keys(keywords)) {
		faults = append(faults, v.checkKeyword(keywords, keyword, value, path)...)
	}
	return faults
}

func checkType(types, value any, path []string) []rules.FieldError {
	if types == nil {
		return nil
	}
	got, whole := "null", false
	switch value := value.(type) {
	case bool:
		got = "boolean"
	case float64:
		got, whole = "number", value == math.Trunc(value)
	case string:
		got = "string"
	case []any:
		got = "array"
	case object:
		got = "object"
	}
	var want []string
	for _, name := range asList(types) {
		if name == got || name == "integer" && whole {
			return nil
		}
		want = append(want, fmt.Sprint(name))
	}
	return []rules.FieldError{rules.WrongType(path, want, got)}
}

func (v validator) checkKeyword(keywords object, keyword string, value any, path []string) (faults []rules.FieldError) {
	argument := keywords[keyword]
	text, isText := value.(string)
	switch keyword {
	case "type":
	case "const":
		if !reflect.DeepEqual(argument, value) {
			return wrong(path, "value must be '%v'", argument)
		}
	case "enum":
		if !slices.ContainsFunc(asList(argument), func(choice any) bool { return reflect.DeepEqual(choice, value) }) {
			return wrong(path, "value must be one of %v", argument)
		}
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties":
		limit, _ := argument.(float64)
		return checkLimit(keyword, limit, value, path)
	case "pattern":
		if matched, _ := regexp.MatchString(fmt.Sprint(argument), text); isText && !matched {
			return wrong(path, "'%s' does not match pattern '%s'", text, argument)
		}
	case "format":
		formats := rules.Formats()
		i := slices.IndexFunc(formats, func(f rules.Format) bool { return f.Name == argument })
		if i < 0 && argument != "binary" {
			v.skipped(fmt.Sprintf("the format %q", argument))
		} else if i >= 0 && isText && formats[i].Refuses(text) {
			return wrong(path, "%s", formats[i].Complaint)
		}
	case "items":
		items, _ := value.([]any)
		for i, item := range items {
			faults = append(faults, v.check(argument, item, below(path, strconv.Itoa(i)))...)
		}
	case "required", "properties", "additionalProperties", "propertyNames":
		if fields, ok := value.(object); ok {
			return v.checkFields(keywords, keyword, fields, path)
		}
	case "allOf", "anyOf", "oneOf", "not":
		return v.checkChoices(keyword, asList(argument), value, path)
	default:
		if !slices.Contains(annotations, keyword) {
			v.skipped(fmt.Sprintf("the keyword %q", keyword))
		}
	}
	return faults
}

func checkLimit(keyword string, limit float64, value any, path []string) []rules.FieldError {
	var measure float64
	var suffix string // of the keywords that apply to this type of value
	switch value := value.(type) {
	case float64:
		measure, suffix = value, "imum"
	case string:
		measure, suffix = float64(utf8.RuneCountInString(value)), "Length"
	case []any:
		measure, suffix = float64(len(value)), "Items"
	case object:
		measure, suffix = float64(len(value)), "Properties"
	default:
		return nil
	}
	beyond := measure > limit
	if strings.Contains(strings.ToLower(keyword), "min") {
		beyond = measure < limit
	}
	if strings.HasSuffix(keyword, suffix) && (beyond || measure == limit && strings.HasPrefix(keyword, "exclusive")) {
		return wrong(path, "%s: got %v, want %v", keyword, measure, limit)
	}
	return nil
}

func (v validator) checkFields(keywords object, keyword string, fields object, path []string) (faults []rules.FieldError) {
	argument := keywords[keyword]
	if keyword == "required" {
		for _, name := range asList(argument) {
			if _, given := fields[fmt.Sprint(name)]; !given {
				faults = append(faults, rules.MissingField(below(path, fmt.Sprint(name))))
			}
		}
		return faults
	}
	properties, _ := keywords["properties"].(object)
	for name, value := range fields {
		property, declared := properties[name]
		switch at := below(path, name); {
		case keyword == "propertyNames":
			faults = append(faults, v.check(argument, name, at)...)
		case keyword == "properties":
			faults = append(faults, v.check(property, value, at)...)
		case declared, keywords["patternProperties"] != nil:
		case argument == false:
			faults = append(faults, rules.UnknownField(at))
		default:
			faults = append(faults, v.check(argument, value, at)...)
		}
	}
	return faults
}

func (v validator) checkChoices(keyword string, choices []any, value any, path []string) (faults []rules.FieldError) {
	fitting := 0
	for _, choice := range choices {
		own := v.check(choice, value, path)
		if faults = append(faults, own...); len(own) == 0 {
			fitting++
		}
	}
	switch {
	case keyword == "not" && fitting > 0, keyword == "oneOf" && fitting > 1:
		return wrong(path, "'%s' failed", keyword)
	case keyword == "not", keyword != "allOf" && fitting > 0:
		return nil
	}
	return faults
}
