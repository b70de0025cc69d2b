package main

import (
	"os/exec"
)

// controlJobs time vqload against itself: what does each control or size cost?
func (b *bench) controlJobs() []job {
	return []job{
		{"Inferred against declared types", 1 / 1.1, func() []contender {
			return b.againstPlain(b.ours(lineitem, b.csv(lineitem), parquetFile))
		}},
		{"Codec lzo against snappy", 0, func() []contender {
			// DuckDB cannot read LZO. The tests have Trino check it.
			return b.againstPlain(unchecked(b.declared(lineitem, "--set", codecKey+"lzo")))
		}},
		{"Dry run against the load", 1, func() []contender { return b.againstPlain(unchecked(b.declared(lineitem, "--dry-run"))) }},
		{"Verified against unverified", 0, func() []contender { return b.againstPlain(b.declared(lineitem, "--verify")) }},
		{"1% bad rows against none", 0, func() []contender {
			return b.againstPlain(unchecked(b.declared(spoilt(lineitem), "--max-errors", "2%")))
		}},
		{"Two cores against one", 1.8, func() []contender { return b.againstOneCore(lineitem) }},
		{"Ten times the rows: two cores against one", 1.8, func() []contender { return b.againstOneCore(lineitem.scaled("tenfold", 10)) }},
	}
}

func (b *bench) againstOneCore(s shape) []contender {
	one := b.writer("one core", s, parquetFile, func(output string) *exec.Cmd {
		// GOMAXPROCS would leave the kernel's share of the work to the other core.
		load := b.vqload("load", b.csv(s), output, "--schema", s.schema)
		return exec.Command("taskset", append([]string{"--cpu-list", "0"}, load.Args...)...)
	})
	return []contender{b.declared(s), one}
}

// spoilt has a bad row in every hundred.
func spoilt(s shape) shape {
	bad := s.scaled(s.name+"-spoilt", 1)
	bad.row = func(r *row) {
		s.row(r)
		if r.number%100 == 50 {
			r.line[0] = 'x'
		}
	}
	return bad
}

func (b *bench) declared(s shape, flags ...string) contender {
	return b.ours(s, b.csv(s), parquetFile, append(flags, "--schema", s.schema)...)
}

func (b *bench) againstPlain(c contender) []contender {
	return []contender{c, b.writer("plain load", lineitem, parquetFile, func(output string) *exec.Cmd {
		return b.vqload("load", b.csv(lineitem), output, "--schema", lineitem.schema)
	})}
}

// unchecked is a contender whose result is meant to differ.
func unchecked(c contender) contender {
	c.digest = nil
	return c
}
