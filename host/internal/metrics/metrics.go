// Package metrics serves the server's figures to Prometheus.
package metrics

import (
	"regexp"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/principal"
)

// Exporter reports a server's figures.
type Exporter struct {
	// registry is made at the first scrape, as most servers have none.
	registry func() *prometheus.Registry
}

// New returns an exporter.
func New(b *broker.Broker, census func() fleet.Census, version string) *Exporter {
	return &Exporter{sync.OnceValue(func() *prometheus.Registry {
		r := prometheus.NewRegistry()
		liveHeap := collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`)})
		r.MustRegister(collectors.NewGoCollector(liveHeap), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{b, census, version})
		return r
	})}
}

// Routes returns GET /metrics.
func Routes() []*httpapi.Route[*Exporter] {
	return []*httpapi.Route[*Exporter]{{Route: httpapi.Get("/metrics", "Report figures in Prometheus's text format.").WithMedia("text/plain"), Server: true, Serve: (*Exporter).serve}}
}

func (e *Exporter) serve(c *httpapi.Call) error {
	promhttp.HandlerFor(e.registry(), promhttp.HandlerOpts{}).ServeHTTP(c.W, c.R)
	return nil
}

// collector reads the broker at each scrape. Its labels never hold a client's
// text, so the number of series is bounded by the configuration.
type collector struct {
	broker  *broker.Broker
	census  func() fleet.Census
	version string
}

// Describe sends nothing, as the plugins can change.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	desc := func(name, help string, labels prometheus.Labels) *prometheus.Desc {
		return prometheus.NewDesc("sandhost_"+name, help, nil, labels)
	}
	gauge := func(name, help string, value int, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(desc(name, help, labels), prometheus.GaugeValue, float64(value))
	}
	counter := func(name, help string, value uint64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(desc(name, help, labels), prometheus.CounterValue, float64(value))
	}
	gauge("build_info", "The server's version.", 1, prometheus.Labels{"version": c.version})
	census := c.census()
	gauge("processes", "Commands, shells and kernels that are running.", census.Processes, nil)
	gauge("sandboxes", "Sandboxes, the default one included.", census.Running, prometheus.Labels{"status": "running"})
	gauge("sandboxes", "Sandboxes, the default one included.", census.Stopped, prometheus.Labels{"status": "stopped"})
	gauge("snapshots", "Snapshots that are listed.", census.Snapshots, nil)
	for _, team := range c.broker.Fleet.Teams(principal.Server()) {
		for resource, quota := range map[string]fleet.Quota{
			"sandboxes": team.Sandboxes, "running": team.Running, "snapshots": team.Snapshots, "memory_bytes": team.Memory, "disk_bytes": team.Disk,
		} {
			labels := prometheus.Labels{"team": team.Name, "resource": resource}
			gauge("team_used", "What a team has of a resource that a quota can bound.", int(quota.Used), labels)
			if quota.Max != nil {
				gauge("team_quota", "How much of a resource a team may have.", int(*quota.Max), labels)
			}
		}
	}
	for reason, count := range census.Refused {
		counter("network_refusals_total", "Connections and lookups of sandboxes that were refused.", count, prometheus.Labels{"reason": reason})
	}
	gauge("output_disk_bytes", "Disk space set aside for output logs.", int(c.broker.Logs.AllDisk.Used()), nil)
	gauge("output_memory_bytes", "Memory set aside for output logs.", int(c.broker.Logs.AllMemory.Used()), nil)
	gauge("input_bytes", "Input that waits for processes to read it.", int(c.broker.Input.Used()), nil)
	for _, s := range c.broker.Stats() {
		plugin := prometheus.Labels{"plugin": s.Plugin.Name}
		gauge("plugin_info", "The plugins in force.", 1, prometheus.Labels{"plugin": s.Plugin.Name, "version": s.Plugin.Manifest.Version})
		gauge("plugin_instances", "Running instances of the plugin's module.", s.Instances, plugin)
		gauge("plugin_sessions", "Open sessions.", s.Sessions, plugin)
		gauge("plugin_requests_in_flight", "Requests that the plugin is working on.", s.InFlight, plugin)
		counter("plugin_crashes_total", "Instances lost to a trap or a limit.", s.Crashes, plugin)
		var total uint64
		for status, count := range s.Requests {
			total += count
			counter("plugin_requests_total", "Answered requests.", count, prometheus.Labels{"plugin": s.Plugin.Name, "status": strconv.Itoa(status)})
		}
		out <- prometheus.MustNewConstHistogram(desc("plugin_request_duration_seconds", "Time to the start of the reply, waiting for commands included.", plugin), total, s.Seconds, s.Buckets)
	}
}
