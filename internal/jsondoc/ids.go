package jsondoc

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// The keywords that hold subschemas: by name, or else alone or in an array.
var (
	namedSubschemas = []string{"definitions", "properties", "patternProperties", "dependencies", "dependentSchemas"}
	otherSubschemas = []string{
		"not", "allOf", "anyOf", "oneOf", "if", "then", "else", "additionalProperties", "propertyNames", "unevaluatedProperties",
		"items", "prefixItems", "additionalItems", "contains", "unevaluatedItems", "contentSchema",
	}
)

// An idDeduplicator makes the ids and anchors of one document unique, as the
// compiler requires. A schema whose references were inlined repeats them. A
// $ref from outside the repeated subschema then names one of its occurrences.
type idDeduplicator struct {
	idKeyword string
	// refHidesID is set for the drafts that ignore all keywords beside $ref.
	refHidesID bool
	seen       map[string]bool
}

func deduplicateIDs(top map[string]any, doc *document) {
	draft, _ := top["$schema"].(string)
	d := idDeduplicator{idKeyword: idKeyword(doc.top), refHidesID: !strings.Contains(draft, "/draft/20"), seen: map[string]bool{}}
	d.claim(doc.address.String())
	d.visitContents(top, doc.address)
}

// claim reports whether this is the first use of address.
func (d *idDeduplicator) claim(address string) bool {
	isFirst := !d.seen[address]
	d.seen[address] = true
	return isFirst
}

func (d *idDeduplicator) visit(value any, base *url.URL) {
	switch schema := value.(type) {
	case []any:
		for _, item := range schema {
			d.visit(item, base)
		}
	case map[string]any:
		if id, ok := schema[d.idKeyword].(string); ok && (schema["$ref"] == nil || !d.refHidesID) {
			base = d.deduplicateID(schema, id, base)
		}
		d.visitContents(schema, base)
	}
}

// deduplicateID returns the base address of the references inside schema.
func (d *idDeduplicator) deduplicateID(schema map[string]any, id string, base *url.URL) *url.URL {
	name, anchor, _ := strings.Cut(id, "#")
	if name == "" {
		if !d.claim(base.String() + "#" + anchor) {
			delete(schema, d.idKeyword)
		}
		return base
	}
	address := *resolve(base, name)
	if !d.claim(address.String()) {
		// A query leaves the meaning of relative references unchanged.
		address.RawQuery += "&duplicate=" + strconv.Itoa(len(d.seen))
		d.claim(address.String())
		schema[d.idKeyword] = strings.TrimSuffix(address.String()+"#"+anchor, "#")
	}
	d.claim(address.String() + "#" + anchor)
	return &address
}

func (d *idDeduplicator) visitContents(schema map[string]any, base *url.URL) {
	anchor, _ := schema["$anchor"].(string)
	dynamicAnchor, _ := schema["$dynamicAnchor"].(string)
	isFirstAnchor := anchor != "" && !d.refHidesID && d.claim(base.String()+"#"+anchor)
	if anchor != "" && !isFirstAnchor {
		delete(schema, "$anchor")
	}
	if dynamicAnchor != "" && !d.refHidesID && !d.claim(base.String()+"#"+dynamicAnchor) && (dynamicAnchor != anchor || !isFirstAnchor) {
		delete(schema, "$dynamicAnchor")
	}
	for _, keyword := range namedSubschemas {
		d.visitNamed(schema[keyword], base)
	}
	for _, keyword := range otherSubschemas {
		d.visit(schema[keyword], base)
	}
	// This comes last, since drafts before 2019-09 do not look for ids in it.
	d.visitNamed(schema["$defs"], base)
}

func (d *idDeduplicator) visitNamed(value any, base *url.URL) {
	subschemas, _ := value.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(subschemas)) {
		d.visit(subschemas[name], base)
	}
}
