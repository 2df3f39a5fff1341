package resolve

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/protobridge/protobridge/internal/decode"
	"github.com/protobridge/protobridge/internal/registry"
)

// A registry that is wiped gives out the same ids again. So a cached schema is
// compared with the registry's when a topic first uses it, and while it is in use.
const (
	// After refreshAge a comparison starts in the background. Past maxAge,
	// which a schema in constant use does not reach, records wait for it.
	refreshAge, maxAge = 45 * time.Second, time.Minute
	// The same after a failure or a 404, which may well be a wipe in progress.
	retryRefreshAge, retryMaxAge = 5 * time.Second, 10 * time.Second

	// maxVerifyWait bounds an optional wait: that of a topic which already uses
	// the schema. After a timeout there are no optional waits for waitSuspension.
	maxVerifyWait, waitSuspension = 2 * time.Second, 30 * time.Second
	// verifyWaitRate and verifyWaitBurst bound the optional waits, so that
	// thousands of ids do not slow topics to the registry's rate.
	verifyWaitRate, verifyWaitBurst = 2, 100
)

// A verification is what is known of whether an id still names the cached schema.
type verification struct {
	id          schemaID
	fingerprint fingerprint
	// dueAt and topics are all that the hot path reads.
	dueAt  atomic.Int64
	topics topicSet

	mu sync.Mutex
	// attemptedAt is the start of the last comparison that has ended, and
	// confirmedAt that of the last one that found the schema unchanged.
	attemptedAt, confirmedAt moment
	expiresAt                moment
	isReplaced               bool
	running                  *comparison
}

// A comparison is a request for a cached schema that is under way.
type comparison struct {
	isAwaited bool
	done      chan struct{}
}

func newVerification(id schemaID, all *sources, requestedAt moment) *verification {
	v := &verification{id: id, fingerprint: all.computeFingerprint(), attemptedAt: requestedAt, confirmedAt: requestedAt}
	v.schedule(all.loaded+refreshAge, all.loaded+maxAge)
	return v
}

// schedule sets both deadlines. The caller holds mu, or has not shared v yet.
func (v *verification) schedule(dueAt, expiresAt moment) {
	v.dueAt.Store(int64(dueAt))
	v.expiresAt = expiresAt
}

// isCurrent reports whether the topic's records that were fetched before since may use the schema.
func (v *verification) isCurrent(topic *topicState, since moment) bool {
	return int64(since) < v.dueAt.Load() && v.topics.contains(topic)
}

// getSchema returns the schema of an id for a topic's records that were fetched
// before since. For a current schema it takes no lock and allocates nothing.
func (r *Resolver) getSchema(ctx context.Context, id schemaID, topic *topicState, since moment) (*schema, error) {
	for {
		s, err := r.schemas.get(ctx, id, since)
		if err != nil || s.verification == nil || s.verification.isCurrent(topic, since) {
			return s, err
		}
		v := s.verification
		isReplaced, err := r.verify(ctx, v, topic, since)
		if err != nil || !isReplaced {
			return s, err
		}
		r.texts.evict(id, func(all *sources) bool { return all.verification == v })
		r.schemas.evict(id, func(cached *schema) bool { return cached.verification == v })
	}
}

// verify starts the comparison that is due and, where it should, waits for it.
// A registry that does not answer is no error.
func (r *Resolver) verify(ctx context.Context, v *verification, topic *topicState, since moment) (isReplaced bool, err error) {
	if !decode.MayWait(ctx) {
		return false, decode.ErrWouldWait
	}
	timeout := time.NewTimer(r.verifyTimeout)
	defer timeout.Stop()
	for {
		v.mu.Lock()
		awaited, isRequired := r.planComparison(ctx, v, topic, since)
		isReplaced := v.isReplaced
		v.mu.Unlock()
		if awaited == nil {
			return isReplaced, nil
		}
		timedOut := timeout.C
		if isRequired {
			timedOut = nil // the client's timeout ends the comparison
		}
		select {
		case <-awaited.done:
		case <-timedOut:
			r.suspendWaits()
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

func (r *Resolver) suspendWaits() { r.waitsSuspendedUntil.Store(int64(r.now() + waitSuspension)) }

// planComparison returns the comparison to wait for, and whether the wait must
// last until it ends. If it returns nil, v is replaced or else current for the
// topic. The caller holds v.mu.
func (r *Resolver) planComparison(ctx context.Context, v *verification, topic *topicState, since moment) (awaited *comparison, isRequired bool) {
	now, changedAt := r.now(), moment(r.changedAt.Load())
	if v.isReplaced || v.isCurrent(topic, since) {
		return nil, false
	}
	if v.attemptedAt >= max(since, changedAt) {
		v.topics.add(topic)
		return nil, false
	}
	// For a new topic, or after a wipe, a slow reply is no reason to trust the cache.
	isFirstUse := !v.topics.contains(topic)
	isRequired = isFirstUse || v.attemptedAt < changedAt
	isExpired := since >= v.expiresAt
	waits := isRequired || isExpired && int64(now) >= r.waitsSuspendedUntil.Load() &&
		(v.running != nil && v.running.isAwaited || r.verifyWaits.Allow())
	if v.running == nil {
		v.running = &comparison{done: make(chan struct{})}
		// Its own timeouts end the request, and others may need it after this caller has gone.
		ctx = context.WithoutCancel(ctx)
		// On first use, a 404 may come from a replica that lacks the new schema yet.
		if !isFirstUse {
			ctx = registry.WithoutRetries(ctx)
		}
		go r.compare(ctx, v, waits)
	}
	if waits {
		v.running.isAwaited = true
		return v.running, isRequired
	}
	if isExpired {
		v.dueAt.Store(int64(now + retryRefreshAge))
	} else {
		v.dueAt.Store(int64(v.expiresAt))
	}
	return nil, false
}

// compare fetches the schema again, and ends v.running.
func (r *Resolver) compare(ctx context.Context, v *verification, isAwaited bool) {
	startedAt := r.now()
	referencesSince := startedAt
	if !isAwaited {
		// Background requests take no topic's share, and may reuse recent references.
		ctx, referencesSince = decode.WithTopic(ctx, ""), 0
	}
	isSame, err := r.matchesRegistry(ctx, v, referencesSince)
	now := r.now()
	switch {
	case err != nil:
		r.opts.Monitor.Tell("a cached schema could not be verified, and stays in use", 1, "schema", v.id.String(), "reason", err.Error())
		if now-startedAt >= r.verifyTimeout {
			r.suspendWaits()
		}
	case !isSame:
		r.logReplacement(v)
		r.expireCaches(v)
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	switch v.attemptedAt = startedAt; {
	case (err != nil || isSame) && int64(startedAt) < r.changedAt.Load():
		v.schedule(0, 0) // the reply may predate a wipe that another id has shown
	case err != nil:
		v.schedule(now+retryRefreshAge, now+retryMaxAge)
	case isSame:
		v.confirmedAt = startedAt
		v.schedule(now+refreshAge, now+maxAge)
	default:
		v.isReplaced = true
		v.schedule(0, 0)
	}
	close(v.running.done)
	v.running = nil
}

// logReplacement logs what selects the rows that v's schema may have decoded wrongly.
func (r *Resolver) logReplacement(v *verification) {
	v.mu.Lock()
	confirmedAt := time.Now().Add(v.confirmedAt - r.now())
	v.mu.Unlock()
	r.log.Error("the registry has another schema under this id, as after a wipe; the new one is used from now on. "+
		"Rows that these topics got from the old schema after last_confirmed may be wrong; docs/registry.md says how to repair them",
		"schema", v.id.String(), "last_confirmed", confirmedAt.UTC().Format(time.RFC3339),
		"topics", strings.Join(r.listTopicNames(&v.topics), ","))
}

func (r *Resolver) matchesRegistry(ctx context.Context, v *verification, referencesSince moment) (bool, error) {
	roots, err := r.fetchRoots(ctx, v.id)
	// A new schema must be noticed even if its references cannot be fetched.
	if err != nil || computeRootDigest(roots[0]) != v.fingerprint.root {
		return false, err
	}
	all, err := r.fetchReferences(ctx, roots, referencesSince)
	return err == nil && all.computeFingerprint() == v.fingerprint, err
}

// expireCaches makes every schema due, since a wipe changes more ids than the
// one that showed it. It does so once for each wipe.
func (r *Resolver) expireCaches(changed *verification) {
	changed.mu.Lock()
	isKnownWipe := int64(changed.confirmedAt) < r.changedAt.Load()
	changed.mu.Unlock()
	if isKnownWipe {
		return
	}
	r.references.clear()
	for _, subjects := range r.anySubjects {
		subjects.answers.clear()
	}
	if r.readers != nil {
		r.readers.answers.clear()
	}
	r.changedAt.Store(int64(r.now()))
	for all := range r.texts.values() {
		all.verification.expire()
	}
	for s := range r.schemas.values() {
		if s.verification != nil {
			s.verification.expire()
		}
	}
}

func (v *verification) expire() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.schedule(0, 0)
}
