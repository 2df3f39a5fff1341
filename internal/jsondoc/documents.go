package jsondoc

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// rootAddress is where a schema with no $id stands, for relative references.
var rootAddress = &url.URL{Scheme: "mem", Host: "registry", Path: "/.root"}

// documents are a schema and its references, by every address that a $ref may give them.
type documents struct {
	root      *document
	all       []*document // the root, then references by name
	byAddress map[string]*document
}

// A document is one schema's text.
type document struct {
	name    string // "" for the root
	id      *url.URL
	address *url.URL // what its own references are relative to
	top     *node
	err     error // why the text is not JSON
}

func newDocuments(text string, references map[string]string) *documents {
	d := &documents{byAddress: map[string]*document{}}
	d.root = d.add("", text, rootAddress)
	d.name(d.root, rootAddress, "")
	for _, name := range slices.Sorted(maps.Keys(references)) {
		d.add(name, references[name], resolve(d.root.address, name))
	}
	// A reference's name is the text of a $ref, which is relative to whichever
	// document holds it. Names go first, since documents may share an $id.
	for _, doc := range d.all[1:] {
		d.name(doc, rootAddress, doc.name)
		d.name(doc, d.root.address, doc.name)
	}
	for _, doc := range d.all {
		d.name(doc, doc.id, "")
		d.name(doc, doc.address, "")
	}
	folders := map[string]bool{}
	for _, holder := range d.all[1:] {
		if folder := resolve(holder.address, ".").String(); !folders[folder] {
			folders[folder] = true
			for _, doc := range d.all[1:] {
				d.name(doc, holder.address, doc.name)
			}
		}
	}
	return d
}

func (d *documents) add(name, text string, address *url.URL) *document {
	// A registry accepts half a surrogate pair in a schema, so Append is too strict here.
	var compact bytes.Buffer
	doc := &document{name: name, err: json.Compact(&compact, []byte(strings.TrimPrefix(text, byteOrderMark)))}
	doc.top = &node{doc: doc, text: compact.Bytes()}
	doc.id = resolve(address, doc.top.get(idKeyword(doc.top)).string())
	if doc.address = doc.id; doc.id.Opaque != "" { // nothing is relative to a URN
		doc.address = resolve(rootAddress, "."+strconv.Itoa(len(d.all)))
	}
	d.all = append(d.all, doc)
	return doc
}

func idKeyword(top *node) string {
	if strings.Contains(top.get("$schema").string(), "json-schema.org/draft-04/schema") {
		return "id"
	}
	return "$id"
}

func (d *documents) name(doc *document, base *url.URL, name string) {
	if address := resolve(base, name).String(); d.byAddress[address] == nil {
		d.byAddress[address] = doc
	}
}

// resolve returns the address, without a fragment, of ref as seen from base.
func resolve(base *url.URL, ref string) *url.URL {
	ref, _, _ = strings.Cut(ref, "#")
	if address, err := base.Parse(ref); err == nil && ref != "" {
		return address
	}
	return base
}

// otherSpelling pairs the keywords that a registry takes as one.
var otherSpelling = map[string]string{"$defs": "definitions", "definitions": "$defs"}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

var escapePointer = strings.NewReplacer("/", "~1", "~", "~0")

// pointerStep writes a name as one step of a $ref's fragment.
func pointerStep(name string) string { return url.PathEscape(escapePointer.Replace(name)) }

// follow returns what the schema's $ref names by address and JSON pointer, or nil.
func (d *documents) follow(schema *node) *node {
	ref := schema.get("$ref").string()
	if ref == "" {
		return nil
	}
	doc := schema.doc
	name, pointer, _ := strings.Cut(ref, "#")
	if name != "" {
		doc = d.byAddress[resolve(doc.address, name).String()]
	}
	pointer, err := url.PathUnescape(pointer)
	steps := strings.Split(pointer, "/")
	if doc == nil || err != nil || steps[0] != "" || len(steps) > maxSchemaDepth {
		return nil
	}
	target := doc.top
	for _, step := range steps[1:] {
		next := target.get(unescapePointer.Replace(step))
		if other, ok := otherSpelling[step]; ok && next == nil {
			next = target.get(other)
		}
		target = next
	}
	return target
}

// A node is a value in a document, split when first asked. Unlike a map it
// keeps the order of properties, which becomes the order of columns. A nil
// node is an absent one.
type node struct {
	doc      *document
	key      string
	text     []byte
	children []*node
	byKey    map[string]*node
}

// list returns the members of an object or the items of an array.
func (n *node) list() []*node {
	if n == nil {
		return nil
	}
	if n.byKey == nil {
		n.byKey = map[string]*node{}
		add := func(key string, text []byte) {
			child := &node{doc: n.doc, key: key, text: text}
			n.children, n.byKey[key] = append(n.children, child), child
		}
		for name, value := range Members(n.text) {
			add(string(Unquote(nil, name)), value)
		}
		for item := range items(n.text) {
			add(strconv.Itoa(len(n.children)), item)
		}
	}
	return n.children
}

func (n *node) get(key string) *node {
	if len(n.list()) == 0 {
		return nil
	}
	return n.byKey[key]
}

// string returns "" unless the node is a string.
func (n *node) string() string {
	if n == nil || n.text[0] != '"' {
		return ""
	}
	return string(Unquote(nil, n.text))
}
