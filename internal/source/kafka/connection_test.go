package kafka

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A broker fills its response in the request's order. Grouped by topic, an idle
// partition would keep its busy neighbours ahead of all other topics.
func TestARequestKeepsTheOrderOfTurns(t *testing.T) {
	turns := []place{{"a", 0}, {"b", 0}, {"b", 1}, {"a", 1}}
	var r request
	for _, at := range turns {
		r.wants = append(r.wants, want{partition: &partition{place: at}})
	}
	var asked []place
	for _, topic := range r.encode(newestFetch).Topics {
		for _, p := range topic.Partitions {
			asked = append(asked, place{topic.Topic, p.Partition})
		}
	}
	if !slices.Equal(asked, turns) {
		t.Errorf("asks for %v, want %v", asked, turns)
	}
}

func TestAResponseMayTakeLongWhileItKeepsComing(t *testing.T) {
	for gap, wantAnswer := range map[time.Duration]bool{requestTimeout / 2: true, 2 * requestTimeout: false} {
		synctest.Test(t, func(t *testing.T) {
			socket, broker := net.Pipe()
			body := (&kmsg.FetchResponse{Version: oldestFetch}).AppendTo(binary.BigEndian.AppendUint32(nil, correlation))
			go func() { _, _ = io.Copy(io.Discard, broker) }()
			sent := make(chan struct{})
			go func() {
				defer close(sent)
				for piece := range slices.Chunk(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...), 4) {
					time.Sleep(gap)
					_, _ = broker.Write(piece)
				}
			}()
			c := &connection{config: sarama.NewConfig(), socket: socket}
			if err := c.roundTrip(request{}.encode(oldestFetch), &kmsg.FetchResponse{Version: oldestFetch}); (err == nil) != wantAnswer {
				t.Errorf("with gaps of %s: %v", gap, err)
			}
			socket.Close()
			<-sent
		})
	}
}
