package pipeline_test

import (
	"testing"

	"github.com/vqload/vqload/worker/pipeline"
)

func TestAPanicFailsOnlyItsLoad(t *testing.T) {
	explode := func() error { panic("out of range") }
	for _, target := range []*table{
		{streams: 1, send: func(pipeline.Fill) error { return explode() }},
		{streams: 1, send: func(fill pipeline.Fill) error { return fill(nil) }},
		{staged: func([]string) []string { _ = explode(); return nil }},
	} {
		requireUndone(t, planFor(t, numbers(many), target), target, "vqload has a fault")
	}
}
