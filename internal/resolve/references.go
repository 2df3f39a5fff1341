package resolve

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/fault"
	"github.com/protobridge/protobridge/internal/registry"
)

var (
	errCycle         = fault.Record(fault.BadSchema, "the references form a cycle")
	errAmbiguousGUID = fault.Record(fault.BadSchema, "the GUID is in several contexts, whose references differ; set PROTOBRIDGE_REGISTRY_CONTEXT to the producer's")
)

// A version is one version of a subject.
type version struct {
	subject string
	number  int // or registry.Latest
}

func (v version) String() string {
	if v.number == registry.Latest {
		return "subject " + v.subject
	}
	return "subject " + v.subject + ", version " + strconv.Itoa(v.number)
}

// fetched is a referenced schema, or the fault.Record of asking for it.
type fetched struct {
	schema *registry.Schema
	err    error
}

func (r *Resolver) loadReference(ctx context.Context, v version) (fetched, keep, error) {
	switch schema, err := r.client.Referenced(ctx, v.subject, v.number); {
	case err == nil:
		return fetched{schema: schema}, keep{life: referenceLife, size: len(schema.Text)}, nil
	case fault.IsRecord(err):
		return fetched{err: err}, keep{life: referenceLife}, nil
	default:
		return fetched{}, keep{}, err
	}
}

// sources are a schema and its references at all depths.
type sources struct {
	root *registry.Schema
	// references each come after those that they need.
	references   []reference
	size         int
	loaded       moment
	verification *verification
}

type reference struct{ name, text string }

// A fingerprint identifies all that bears on decoding: of the schema itself, and of its references.
type fingerprint struct{ root, references [sha256.Size]byte }

func computeRootDigest(root *registry.Schema) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%s %t %s", root.Format, root.EncryptsPayload, root.Text))
}

func (all *sources) computeFingerprint() fingerprint {
	var references []byte
	for _, r := range all.references {
		references = fmt.Appendf(references, "%q %d %s", r.name, len(r.text), r.text)
	}
	return fingerprint{computeRootDigest(all.root), sha256.Sum256(references)}
}

func (r *Resolver) loadSources(ctx context.Context, id schemaID) (*sources, keep, error) {
	requestedAt := r.now()
	roots, err := r.fetchRoots(ctx, id)
	if err != nil {
		return nil, keep{}, err
	}
	all, err := r.fetchReferences(ctx, roots, 0)
	if err != nil {
		return nil, keep{}, err
	}
	if all.root.EncryptsFields && !all.root.EncryptsPayload {
		r.log.Warn("the schema's ENCRYPT rule makes producers encrypt some fields; rows hold their ciphertext", "schema", id.String())
	}
	all.loaded = r.now()
	all.verification = newVerification(id, all, requestedAt)
	return all, keep{size: all.size}, nil
}

// fetchRoots returns the schema of an id, or that of a GUID in each context that it may be from.
func (r *Resolver) fetchRoots(ctx context.Context, id schemaID) ([]*registry.Schema, error) {
	if id.isGUID() {
		return r.client.ByGUID(ctx, id.String())
	}
	root, err := r.client.ByID(ctx, int32(id.low))
	return []*registry.Schema{root}, err
}

// fetchReferences completes roots, which must agree, with references that were
// requested no earlier than since.
func (r *Resolver) fetchReferences(ctx context.Context, roots []*registry.Schema, since moment) (*sources, error) {
	var agreed *sources
	for _, root := range roots {
		all := &sources{root: root, size: len(root.Text)}
		walk := &gathering{sources: all, started: r.now(), since: since, named: map[string]bool{}, open: map[version]bool{}}
		if err := r.gather(ctx, walk, root); err != nil {
			return nil, err
		}
		if agreed != nil && !slices.Equal(agreed.references, all.references) {
			return nil, errAmbiguousGUID
		}
		agreed = all
	}
	return agreed, nil
}

// A gathering is the state of a walk over references.
type gathering struct {
	*sources
	started moment // serves the whole walk, so that a slow one does not see its first fetches expire
	since   moment // a reference that was requested earlier is fetched again
	named   map[string]bool
	open    map[version]bool // the references above the one being read
}

// gather fetches a schema's references. Of two with one name, the first that
// is met, depth first, wins, as it does in the registry.
func (r *Resolver) gather(ctx context.Context, all *gathering, parent *registry.Schema) error {
	for _, ref := range parent.References {
		v := version{ref.Subject, ref.Version}
		fail := func(err error) error { return fmt.Errorf("reference %s (%s): %w", ref.Name, v, err) }
		if all.open[v] {
			return fail(errCycle)
		}
		if all.named[ref.Name] {
			continue
		}
		all.named[ref.Name] = true
		child, err := r.references.getSince(ctx, v, all.started, all.since)
		if err == nil {
			err = child.err
		}
		if err != nil {
			return fail(err)
		}
		if all.size += len(child.schema.Text); all.size > decode.MaxSchema {
			return fmt.Errorf("with its references, the %w", decode.ErrSchemaSize)
		}
		all.open[v] = true
		if err := r.gather(ctx, all, child.schema); err != nil {
			return err
		}
		delete(all.open, v)
		all.references = append(all.references, reference{ref.Name, child.schema.Text})
	}
	return nil
}
