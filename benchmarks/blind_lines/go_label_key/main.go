package main

import (
	"fmt"
	"hash/fnv"
	"sort"
)

func names(labels map[string]string) []string {
	var out []string
	for name := range labels {
		out = append(out, name)
	}
	sort.Strings(out)
	return out
}

func fingerprint(labels map[string]string) uint32 {
	h := fnv.New32a()
	for name, value := range labels {
		h.Write([]byte(name + "=" + value))
	}
	return h.Sum32()
}

func main() {
	labels := map[string]string{"app": "web", "zone": "b", "tier": "front", "track": "stable"}
	merged := map[string]string{"team": "ops"}
	for name, value := range labels {
		merged[name] = value
	}
	fmt.Println(names(merged))
	fmt.Printf("revision %08x\n", fingerprint(merged))
}
