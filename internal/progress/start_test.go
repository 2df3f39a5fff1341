package progress

import (
	"cmp"
	"math"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
)

func TestDecideStart(t *testing.T) {
	ours, other, stdout := Sink{ID: "ours", StoresProgress: true}, Sink{ID: "other", StoresProgress: true}, Sink{ID: "stdout"}
	covering := func(ranges ...Range) *State { return &State{Covered: ranges} }
	const noon StartFrom = 1700000000000
	committedUnder := func(from StartFrom, offset int64, to Sink, state *State) *Commit {
		return new(ParseCommit(offset, NewCommit(offset, "id", to, from, state).Metadata()))
	}
	committed := func(offset int64, to Sink, state *State) *Commit {
		return committedUnder(FromEarliest, offset, to, state)
	}
	rest := Offsets{{100, math.MaxInt64}}
	manual := func(offset int64) *Commit { return new(ParseCommit(offset, "")) }
	released := func(offset int64) *Commit { return new(ParseCommit(offset, `{"protobridge":1,"topic_id":"id"}`)) }
	at := func(offset int64) Start { return Start{Offset: offset} }
	all := covering(Range{0, 100})

	for name, c := range map[string]struct {
		Situation
		want Start
	}{
		"confirmed":                         {Situation{Commit: committed(100, ours, all), State: all}, at(100)},
		"the sink is ahead":                 {Situation{Commit: committed(60, ours, covering(Range{0, 60})), State: all}, at(60)},
		"nothing was read yet":              {Situation{Commit: committed(70, ours, nil), StartFrom: FromLatest}, at(70)},
		"restored":                          {Situation{Commit: committed(100, ours, all), State: covering(Range{0, 40})}, at(40)},
		"restored in a replay":              {Situation{Commit: committed(100, ours, all), State: covering(Range{0, 10}, Range{50, 100})}, at(10)},
		"restored before a skip":            {Situation{Commit: committed(150, ours, all), State: covering(Range{0, 40})}, at(40)},
		"restored before a row":             {Situation{Commit: committed(100, ours, covering(Range{70, 100})), State: &State{Start: 70}}, at(70)},
		"after an operator's gap":           {Situation{Commit: committed(170, ours, covering(Range{0, 100}, Range{150, 170})), State: covering(Range{0, 100}, Range{150, 170})}, at(170)},
		"dropped":                           {Situation{Commit: committed(100, ours, all)}, Start{Origin: Earliest, Owed: all.Covered}},
		"dropped, still latest":             {Situation{Commit: committedUnder(FromLatest, 100, ours, covering(Range{70, 80}, Range{90, 100})), StartFrom: FromLatest}, Start{Offset: 70, Owed: Offsets{{70, 100}}}},
		"dropped, now latest":               {Situation{Commit: committed(100, ours, all), StartFrom: FromLatest}, Start{Origin: Latest, Owed: all.Covered}},
		"deleted with its id, still latest": {Situation{Commit: committedUnder(FromLatest, 100, other, covering(Range{70, 100})), StartFrom: FromLatest}, at(70)},
		"dropped, the same time":            {Situation{Commit: committedUnder(noon, 100, ours, all), StartFrom: noon}, Start{Owed: all.Covered}},
		"dropped, another time":             {Situation{Commit: committedUnder(noon-1, 100, ours, all), StartFrom: noon}, Start{Origin: AtTime, Owed: all.Covered}},
		"dropped in a generation":           {Situation{Commit: committed(100, ours, &State{Generation: 2, Start: 100})}, Start{Origin: Earliest, Generation: 2}},
		"an older generation":               {Situation{Commit: committed(100, ours, all), State: &State{Generation: 1, Start: 30}}, at(30)},
		"a newer generation":                {Situation{Commit: committed(100, ours, &State{Generation: 1, Covered: all.Covered}), State: covering(Range{0, 80})}, at(80)},

		"another sink's":            {Situation{Commit: committed(100, other, all), State: covering(Range{0, 40})}, at(40)},
		"a trial's":                 {Situation{Commit: committed(100, stdout, nil)}, Start{Origin: Earliest}},
		"a trial's, latest":         {Situation{Commit: committedUnder(FromLatest, 100, stdout, nil), StartFrom: FromLatest}, Start{Origin: Latest}},
		"a trial's, re-created":     {Situation{Commit: committed(100, stdout, nil), StartFrom: FromLatest, Topic: Topic{HasOtherID: true}}, Start{Origin: Earliest}},
		"an operator's, forward":    {Situation{Commit: manual(150), State: all}, at(150)},
		"an operator's, back":       {Situation{Commit: manual(10), State: all, StartFrom: FromLatest}, at(10)},
		"an operator's, empty sink": {Situation{Commit: manual(10)}, at(10)},
		"a sink with no progress":   {Situation{Sink: stdout, Commit: committed(100, stdout, nil)}, at(100)},

		"no offset":                   {Situation{State: all}, Start{Origin: Earliest, Owed: rest}},
		"no offset, latest":           {Situation{State: all, StartFrom: FromLatest, GroupIsNew: true}, at(100)},
		"no offset, a time":           {Situation{State: all, StartFrom: noon, GroupIsNew: true}, Start{Origin: AtTime, Owed: rest}},
		"the first start":             {Situation{StartFrom: FromLatest, GroupIsNew: true, SinkIsNew: true}, Start{Origin: Latest}},
		"a new topic":                 {Situation{StartFrom: FromLatest}, Start{Origin: Earliest}},
		"a new topic and a new group": {Situation{StartFrom: FromLatest, GroupIsNew: true}, Start{Origin: Earliest}},
		"re-created, a time":          {Situation{StartFrom: noon, GroupIsNew: true, Topic: Topic{HasOtherID: true}}, Start{Origin: Earliest}},

		"format 1":                  {Situation{Commit: released(100), State: all, Topic: Topic{Format1: true}}, at(100)},
		"format 1, an old hole":     {Situation{Commit: released(100), State: covering(Range{60, 100}), Topic: Topic{Format1: true}}, at(100)},
		"format 1, idle partition":  {Situation{Commit: released(100), Topic: Topic{Format1: true}}, at(100)},
		"format 1, restored files":  {Situation{Commit: released(100), State: covering(Range{0, 40}), Topic: Topic{Format1: true}}, at(40)},
		"format 1, deleted rows":    {Situation{Commit: released(100), State: covering(Range{0, 40}), Topic: Topic{Format1: true, Inferred: true}}, at(100)},
		"format 1 trial":            {Situation{Commit: released(100)}, Start{Origin: Earliest}},
		"format 1, idle and latest": {Situation{Commit: released(100), StartFrom: FromLatest}, at(100)},
	} {
		t.Run(name, func(t *testing.T) {
			if c.StartFrom = cmp.Or(c.StartFrom, FromEarliest); c.Sink == (Sink{}) {
				c.Sink = ours
			}
			got := c.DecideStart()
			if isOverruled := c.Commit != nil && (got.Origin != AtOffset || got.Offset != c.Commit.Offset); isOverruled && got.Reason == "" {
				t.Error("the group's offset is overruled for no stated reason")
			}
			if diff := gocmp.Diff(c.want, Start{Origin: got.Origin, Offset: got.Offset, Owed: got.Owed, Generation: got.Generation}); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func FuzzCommit(f *testing.F) {
	f.Add(int64(9), `{"protobridge":2,"topic_id":"a","sink":"b","generation":1,"count":9,"length":4,"anchors":[[3,0,7],[8,-1,0]]}`, `{"start":2,"covered":[[2,5]]}`)
	f.Add(int64(0), `{"protobridge":1,"topic_id":""}`, `{"generation":1,"anchors":[[1,2,3]]}`)
	f.Fuzz(func(t *testing.T, offset int64, metadata, stored string) {
		commit := ParseCommit(max(offset, 0), metadata)
		state, err := ParseState([]byte(stored))
		if err == nil {
			if again, err := ParseState([]byte(state.JSON())); err != nil || !again.Equal(state) {
				t.Errorf("%s is read back as %s, error %v", state.JSON(), again.JSON(), err)
			}
		}
		start := Situation{Sink: Sink{ID: "b", StoresProgress: true}, StartFrom: FromLatest, Commit: &commit, State: state}.DecideStart()
		if start.Offset < 0 || start.Offset > max(commit.Offset, state.End()) {
			t.Errorf("reading starts at %d", start.Offset)
		}
	})
}
