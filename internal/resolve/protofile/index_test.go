package protofile

import (
	"fmt"
	"math/bits"
	"testing"
)

// Every order in which a producer could have declared the maps and messages is
// tried, to find what it could mean by each index of the registry's text.
func TestIndexIsReadExactlyWhereItHasOneMeaning(t *testing.T) {
	for shape := range 16 {
		maps, messages := shape/4, shape%4
		text := `syntax = "proto3"; message Box {`
		for i := range maps {
			text += fmt.Sprintf("map<int32, int32> m%d = %d;", i, i+1)
		}
		for i := range messages {
			text += fmt.Sprintf("message N%d {}", i)
		}
		file, err := Compile(text+"}", nil)
		if err != nil {
			t.Fatal(err)
		}
		for index := range maps + messages + 1 {
			meant := map[*Message]bool{}
			for order := range uint(1) << (maps + messages) { // a bit for each place that holds a message
				if bits.OnesCount(order) == messages && order>>index&1 == 1 {
					meant[file.Messages[1+bits.OnesCount(order&(1<<index-1))]] = true
				}
			}
			message, rival := file.At([]int32{0, int32(index)}, EitherReading)
			if meant[message] != (len(meant) > 0) || (message == nil) != (len(meant) == 0) || (rival != nil) != (len(meant) > 1) {
				t.Errorf("%d maps, %d messages, index %d: got %v and %v, of %d meanings", maps, messages, index, message, rival, len(meant))
			}
		}
	}
}
