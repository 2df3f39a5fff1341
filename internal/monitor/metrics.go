package monitor

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const prefix = "protobridge_"

// Metrics are updated per batch or per request, never per record.
type Metrics struct {
	Records         *prometheus.CounterVec   // by topic
	RecordBytes     *prometheus.CounterVec   // by topic
	Rows            *prometheus.CounterVec   // by topic
	RowBytes        *prometheus.CounterVec   // by topic
	Tombstones      *prometheus.CounterVec   // by topic
	DeadLetters     *prometheus.CounterVec   // by topic and cause
	Skipped         *prometheus.CounterVec   // by topic
	Repeated        *prometheus.CounterVec   // by topic
	LostToRetention *prometheus.CounterVec   // by topic
	Lag             *prometheus.GaugeVec     // by topic and partition
	Delay           prometheus.Histogram     // seconds
	Latency         *prometheus.HistogramVec // seconds, by Server
	Retries         *prometheus.CounterVec   // by Server
	Rebalances      prometheus.Counter
	Waits           prometheus.Gauge
}

func newMetrics(registry *prometheus.Registry) Metrics {
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	return Metrics{
		Records:         counter("records_total", "Records made durable, as a row, a dead letter or a bare tombstone.", "topic"),
		RecordBytes:     counter("record_bytes_total", "Bytes of the keys, values and headers of those records.", "topic"),
		Rows:            counter("rows_total", "Rows that the sink has stored.", "topic"),
		RowBytes:        counter("row_bytes_total", "Bytes of JSON in those rows.", "topic"),
		Tombstones:      counter("bare_tombstones_total", "Tombstones that gave no row, as rows have no envelope.", "topic"),
		DeadLetters:     counter("dead_letters_total", "Dead letters that the sink has accepted.", "topic", "cause"),
		Skipped:         counter("records_skipped_total", "Offsets that a replay left out because the sink had stored them.", "topic"),
		Repeated:        counter("records_possibly_repeated_total", "Offsets that are read again because the broker has reused offsets.", "topic"),
		LostToRetention: counter("records_lost_to_retention_total", "Offsets that the broker removed before the sink had them.", "topic"),
		Lag: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: prefix + "lag_records", Help: "Offsets between the last durable record and the partition's end.",
		}, []string{"topic", "partition"}),
		Delay: with.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "delay_seconds", Help: "Time from the timestamp of a batch's first record until the batch is durable.",
			Buckets: prometheus.ExponentialBuckets(0.005, 3, 15),
		}),
		Latency: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "request_seconds", Help: "Time of each write to the sink and each request to the registry.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2.5, 13),
		}, []string{"server"}),
		Retries:    counter("retries_total", "Calls repeated because of an outage.", "server"),
		Rebalances: with.NewCounter(prometheus.CounterOpts{Name: prefix + "rebalances_total", Help: "Times that this copy was assigned partitions."}),
		Waits:      with.NewGauge(prometheus.GaugeOpts{Name: prefix + "waits", Help: "Outages and paused topics that /readyz lists now."}),
	}
}

// Totals returns the records, the dead letters and the skipped offsets so far, over all topics.
func (m *Monitor) Totals() (records, letters, skipped int64) {
	families, _ := m.registry.Gather() // what could be gathered is returned with an error too
	sums := map[string]int64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			sums[family.GetName()] += int64(metric.GetCounter().GetValue())
		}
	}
	return sums[prefix+"records_total"], sums[prefix+"dead_letters_total"], sums[prefix+"records_skipped_total"]
}
