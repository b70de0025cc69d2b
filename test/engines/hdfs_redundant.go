package engines

import (
	"bytes"
	"context"
	"os"
)

// RedundantHDFSCluster has two NameNodes, of which the second is the active
// one, and two DataNodes that each hold every block.
type RedundantHDFSCluster struct {
	// Hadoop holds the properties that define the nameservice hdfs://lake.
	Hadoop map[string]string

	cluster *HDFSCluster
	active  *process
}

// RedundantHDFS starts a cluster that ends with the test.
func RedundantHDFS(t T) *RedundantHDFSCluster {
	t.Helper()
	SkipIfShort(t)
	r := &RedundantHDFSCluster{}
	check(t, r.start(context.Background(), privateWorkspace(t, "hdfs")))
	return r
}

// StopDataNode kills one of the DataNodes.
func (r *RedundantHDFSCluster) StopDataNode() { r.cluster.StopDataNode() }

// FailOver kills the active NameNode, and then has the other take over.
func (r *RedundantHDFSCluster) FailOver(t T) {
	t.Helper()
	r.active.kill()
	check(t, r.activate("a"))
}

func (r *RedundantHDFSCluster) activate(id string) error {
	_, err := output(r.cluster.java("tools.DFSHAAdmin", "-transitionToActive", "--forceactive", id))
	return err
}

func (r *RedundantHDFSCluster) start(ctx context.Context, w *workspace) (err error) {
	// Clients try the addresses in order, so they meet the standby first.
	one, other := freePort(), freePort()
	ports := map[string]int{"a": min(one, other), "b": max(one, other)}
	r.Hadoop = map[string]string{
		"fs.defaultFS": "hdfs://lake", "dfs.nameservices": "lake", "dfs.ha.namenodes.lake": "a,b",
		"dfs.replication": "2", "dfs.namenode.shared.edits.dir": "file://" + w.path("edits"),
	}
	for id, port := range ports {
		r.Hadoop["dfs.namenode.rpc-address.lake."+id] = address(port)
		r.Hadoop["dfs.namenode.http-address.lake."+id] = address(freePort())
		r.Hadoop["dfs.namenode.name.dir.lake."+id] = "file://" + w.path(id)
	}
	r.cluster, err = newHDFSCluster(ctx, w, ports["b"], r.Hadoop)
	if err != nil {
		return err
	}
	if _, err := output(r.cluster.java(nameNodeClass, "-Ddfs.ha.namenode.id=b", "-format", "-force")); err != nil {
		return err
	}
	if err := os.CopyFS(w.path("a"), os.DirFS(w.path("b"))); err != nil {
		return err
	}
	for _, id := range []string{"a", "b"} {
		r.active, err = w.serve(ctx, "namenode-"+id, r.cluster.java(nameNodeClass, "-Ddfs.ha.namenode.id="+id), listens(ports[id]))
		if err != nil {
			return err
		}
	}
	if err := r.activate("b"); err != nil {
		return err
	}
	return r.startDataNodes(ctx, w)
}

func (r *RedundantHDFSCluster) startDataNodes(ctx context.Context, w *workspace) (err error) {
	reportedToBoth := func(p *process) bool { return bytes.Count(p.output(), []byte(dataNodeReady)) >= 2 }
	for _, name := range []string{"datanode-1", "datanode-2"} {
		options := []string{"-Ddfs.datanode.data.dir=" + w.path(name)}
		for key, value := range dataNodePorts() {
			options = append(options, "-D"+key+"="+value)
		}
		r.cluster.dataNode, err = w.serve(ctx, name, r.cluster.java(dataNodeClass, options...), reportedToBoth)
		if err != nil {
			return err
		}
	}
	return nil
}
