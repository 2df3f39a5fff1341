package resolve

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/tools/txtar"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/protobridge/protobridge/internal/dynamic"
	"github.com/protobridge/protobridge/internal/registry"
	"github.com/protobridge/protobridge/internal/registry/registrytest"
	"github.com/protobridge/protobridge/internal/row"
	"github.com/protobridge/protobridge/internal/sink"
	"github.com/protobridge/protobridge/internal/source"
	"github.com/protobridge/protobridge/internal/timestamps"
)

// TestCases runs the files of testdata, whose README.md describes the format.
func TestCases(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	if len(paths) == 0 {
		t.Fatal("no cases")
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			t.Parallel()
			c := &testCase{T: t, env: map[string]string{}, aliases: map[string]string{}}
			for _, section := range txtar.Parse(must(os.ReadFile(path))).Files {
				c.read(strings.Fields(section.Name), string(section.Data))
			}
			c.run()
		})
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type testCase struct {
	*testing.T
	env, aliases map[string]string
	schemas      []registrytest.Schema
	records      []source.Record
	wants        []string
}

func (c *testCase) run() {
	mode := timestamps.Mode(max(0, slices.Index(timestamps.Names[:], c.env["TIMESTAMP_MODE"])))
	r := newRigIn(c, c.env["REGISTRY_CONTEXT"], Options{
		Protobuf: dynamic.Options{
			Timestamps: mode, JSONNames: c.env["FIELD_NAMES"] == "json",
			ZeroValues: c.env["ZERO_VALUES"] != "false", Int64Numbers: c.env["INT64"] == "number",
		},
		IndexMapEntries: c.env["INDEX_MAP_ENTRIES"], KeyFormat: c.env["KEY_FORMAT"],
		KeySubject: c.env["KEY_SUBJECT"], ValueSubject: c.env["VALUE_SUBJECT"],
		AvroReader: c.env["AVRO_READER"], JSONValidate: c.env["JSON_VALIDATE"] == "true",
	}, c.schemas...)
	for alias, subject := range c.aliases {
		r.registry.Alias(alias, subject)
	}
	if len(c.records) == 0 || len(c.wants) != len(c.records) {
		c.Fatalf("%d records and %d want lines", len(c.records), len(c.wants))
	}
	writer := row.Format{Timestamps: mode}.NewWriter(source.Topic{Name: topic}, r.Lookup(source.Topic{Name: topic}))
	for i := range c.records {
		var batch sink.Batch
		if err := writer.Append(c.Context(), &batch, &c.records[i]); err != nil {
			c.Fatalf("record %d: %v", i, err)
		}
		line := append(batch.Text, batch.LetterText...)
		got, want := object(line), object([]byte(c.wants[i]))
		words, dead := want["dead"].(string)
		if message, isDead := got["error"].(string); dead != isDead || !strings.Contains(strings.ToLower(message), words) {
			c.Errorf("record %d:\nwant %s\ngot  %s", i, c.wants[i], line)
			continue
		}
		delete(want, "dead")
		for name, value := range want {
			if have, ok := got[name]; !ok || !cmp.Equal(have, value) {
				c.Errorf("record %d, %s:\nwant %s\ngot  %s", i, name, c.wants[i], line)
			}
		}
	}
}

func object(text []byte) (members map[string]any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&members); err != nil {
		panic(err)
	}
	return members
}

func (c *testCase) read(title []string, text string) {
	switch title[0] {
	case "env":
		for _, line := range strings.Fields(text) {
			name, value, _ := strings.Cut(line, "=")
			c.env[name] = value
		}
	case "alias":
		c.aliases[title[1]] = title[2]
	case "schema":
		c.readSchema(title[1], title[2:], text)
	case "record":
		c.readRecord(text)
	default:
		c.Fatalf("unknown section %q", title)
	}
}

func (c *testCase) readSchema(id string, attributes []string, text string) {
	s := registrytest.Schema{ID: must(strconv.Atoi(id)), Subject: "subject-" + id, Version: 1, Format: registry.Protobuf, Text: text}
	for _, attribute := range attributes {
		switch name, value, _ := strings.Cut(attribute, "="); name {
		case "type":
			s.Format = registry.Format(strings.TrimPrefix(value, "AVRO")) // registries leave Avro unsaid
		case "subject":
			s.Subject = value
		case "alias":
			c.aliases[value] = s.Subject
		case "version":
			s.Version = must(strconv.Atoi(value))
		case "guid":
			s.GUID = value
		case "deleted":
			s.Deleted = true
		case "rules":
			s.RuleSet = []byte(value)
		case "ref":
			parts := strings.Split(value, ",")
			s.References = append(s.References, registry.Reference{Name: parts[0], Subject: parts[1], Version: must(strconv.Atoi(parts[2]))})
		case "base64":
			descriptor := protodesc.ToFileDescriptorProto(must(c.compileStrictly(s))[0])
			s.Text = base64.StdEncoding.EncodeToString(must(proto.Marshal(descriptor)))
		default:
			c.Fatalf("unknown attribute %q", attribute)
		}
	}
	c.schemas = append(c.schemas, s)
}

func (c *testCase) readRecord(text string) {
	record := source.Record{Offset: int64(len(c.records)), Timestamp: 1700000000123}
	for line := range strings.Lines(strings.ReplaceAll(text, "\n  ", " ")) {
		switch label, rest, _ := strings.Cut(line, ": "); label {
		case "key":
			record.Key = c.bytes(rest)
		case "value":
			record.Value = c.bytes(rest)
		case "want":
			c.wants = append(c.wants, rest)
		default:
			name, ok := strings.CutPrefix(label, "header ")
			if !ok {
				c.Fatalf("unknown line %q", line)
			}
			record.Headers = append(record.Headers, source.Header{Name: []byte(name), Value: c.bytes(rest)})
		}
	}
	c.records = append(c.records, record)
}

func (c *testCase) bytes(text string) []byte {
	text = strings.TrimSpace(text)
	word, rest, _ := strings.Cut(text, " ")
	switch quoted, err := strconv.QuotedPrefix(text); {
	case text == "":
		return []byte{}
	case text == "null":
		return nil
	case err == nil:
		return append([]byte(must(strconv.Unquote(quoted))), c.bytes(text[len(quoted):])...)
	case word == "proto":
		name, fields, _ := strings.Cut(rest, " ")
		return c.encode(protoreflect.FullName(name), fields)
	}
	return append(must(hex.DecodeString(word)), c.bytes(rest)...)
}

// encode uses the last schema so far that has the message.
func (c *testCase) encode(name protoreflect.FullName, fields string) []byte {
	for _, s := range slices.Backward(c.schemas) {
		if files, err := c.compileStrictly(s); err == nil && files[0].FindDescriptorByName(name) != nil {
			types := linker.ResolverFromFile(files[0])
			message := must(types.FindMessageByName(name)).New().Interface()
			if err := (prototext.UnmarshalOptions{Resolver: types}).Unmarshal([]byte(fields), message); err != nil {
				c.Fatal(err)
			}
			return must(proto.MarshalOptions{Deterministic: true}.Marshal(message))
		}
	}
	c.Fatalf("no valid schema declares %s", name)
	return nil
}

// compileStrictly is protocompile as it comes, so that the bytes of a case owe nothing to the code under test.
func (c *testCase) compileStrictly(s registrytest.Schema) (linker.Files, error) {
	texts := map[string]string{"case.proto": s.Text}
	for queue := slices.Clone(s.References); len(queue) > 0; queue = queue[1:] {
		for _, other := range c.schemas {
			if ref := queue[0]; other.Subject == ref.Subject && other.Version == ref.Version && texts[ref.Name] == "" {
				texts[ref.Name], queue = other.Text, append(queue, other.References...)
			}
		}
	}
	sources := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(texts)}
	return (&protocompile.Compiler{Resolver: protocompile.WithStandardImports(sources)}).Compile(c.Context(), "case.proto")
}
