package main

import (
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

type metric struct {
	Timestamp string  `json:"timestamp"`
	Unix      int64   `json:"timestampUnix"`
	CPUs      int     `json:"cpuCount"`
	CPUUsed   float64 `json:"cpuUsedPct"`
	MemUsed   int64   `json:"memUsed"`
	MemTotal  int64   `json:"memTotal"`
	MemCache  int64   `json:"memCache"`
	DiskUsed  int64   `json:"diskUsed"`
	DiskTotal int64   `json:"diskTotal"`
}

// metricsOf returns a sandbox's samples, oldest first.
func metricsOf(t *pdk.Task, id string) ([]metric, error) {
	b, err := findSandbox(t, id)
	if err != nil {
		return nil, err
	}
	server, err := describeServer(t)
	if err != nil {
		return nil, err
	}
	usage, err := pdk.Do(t, abi.SandboxUsage, abi.SandboxArgs{Sandbox: b.ID})
	size, metrics := b.size(server), []metric{}
	for _, s := range usage.Samples {
		metrics = append(metrics, metric{
			Timestamp: timestamp(s.At), Unix: s.At / 1000, CPUs: int(size.CPU), CPUUsed: min(100*s.CPU/size.CPU, 100),
			MemUsed: s.Memory, MemTotal: size.Memory, MemCache: s.Cache, DiskUsed: s.Disk, DiskTotal: size.Disk,
		})
	}
	return metrics, err
}

func getMetrics(t *pdk.Task, in struct {
	ID    string `json:"id"`
	Start int64  `json:"start"`
	End   *int64 `json:"end"`
},
) (any, error) {
	if in.End != nil && *in.End < in.Start {
		return nil, badRequest("start is after end")
	}
	metrics, err := metricsOf(t, in.ID)
	return slices.DeleteFunc(metrics, func(m metric) bool { return m.Unix < in.Start || in.End != nil && m.Unix > *in.End }), err
}

// listMetrics gives the latest sample of each sandbox that has one.
func listMetrics(t *pdk.Task, in struct {
	IDs string `json:"sandbox_ids"`
},
) (any, error) {
	latest := map[string]metric{}
	for id := range strings.SplitSeq(in.IDs, ",") {
		metrics, err := metricsOf(t, id)
		if err != nil && failureOf(err).Code != 404 {
			return nil, err
		} else if len(metrics) > 0 {
			latest[id] = metrics[len(metrics)-1]
		}
	}
	return map[string]any{"sandboxes": latest}, nil
}
