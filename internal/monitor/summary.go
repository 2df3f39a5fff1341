package monitor

import "time"

// A summary is what has happened under one message since it was last logged.
type summary struct {
	count int
	attrs []any
	timer *time.Timer
}

// Tell logs a warning about count things that may be followed by many more.
// The first call is logged at once, and the rest are added up and logged now
// and then, with the latest attributes. message must be a constant.
func (m *Monitor) Tell(message string, count int, attrs ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.told[message]; s != nil {
		s.count, s.attrs = s.count+count, attrs
		return
	}
	s := &summary{count: count, attrs: attrs}
	m.told[message] = s
	m.logSummary(message, s)
	s.timer = time.AfterFunc(repeatEvery, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if s.count == 0 {
			delete(m.told, message)
			return
		}
		m.logSummary(message, s)
		s.timer.Reset(repeatEvery)
	})
}

// Close logs what Tell has held back.
func (m *Monitor) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for message, s := range m.told {
		if s.timer.Stop(); s.count > 0 {
			m.logSummary(message, s)
		}
	}
	clear(m.told)
}

func (m *Monitor) logSummary(message string, s *summary) {
	m.Log.Warn(message, append([]any{"count", s.count}, s.attrs...)...)
	s.count = 0
}
