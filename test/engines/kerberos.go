package engines

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
)

// SecureHDFSCluster is a cluster that asks for Kerberos, with its own KDC.
type SecureHDFSCluster struct {
	// URI is hdfs://host:port.
	URI string
	// Hadoop holds the properties that every client needs, without a login.
	Hadoop map[string]string
	// Keytab and TicketCache are two logins of one user, who may do anything.
	Keytab      string
	TicketCache string
}

const realm = "EXAMPLE.TEST"

// realmConfig serves as both krb5.conf and kdc.conf.
const realmConfig = `[libdefaults]
default_realm = ` + realm + `
dns_lookup_kdc = false
dns_canonicalize_hostname = false
rdns = false
udp_preference_limit = 1
[realms]
` + realm + ` = {
  kdc = %[1]s
  kdc_listen = %[1]s
  kdc_tcp_listen = %[1]s
  database_name = %[2]s/principals
  key_stash_file = %[2]s/stash
}
`

// SecureHDFS starts a KDC and a cluster that end with the test. protection is
// "authentication", "integrity" or "privacy", for both calls and data.
func SecureHDFS(t T, protection string) SecureHDFSCluster {
	t.Helper()
	SkipIfShort(t)
	ctx, w := context.Background(), privateWorkspace(t, "kerberos")
	check(t, startKDC(ctx, w))
	const service = "hdfs/localhost@" + realm
	site := map[string]string{
		"hadoop.security.authentication":  "kerberos",
		"hadoop.rpc.protection":           protection,
		"dfs.data.transfer.protection":    protection,
		"dfs.namenode.kerberos.principal": service,
		"hadoop.security.kerberos.conf":   w.path("krb5.conf"),
	}
	secure := SecureHDFSCluster{Hadoop: maps.Clone(site), Keytab: w.path("user.keytab"), TicketCache: w.path("ticket")}
	maps.Copy(site, map[string]string{
		"dfs.block.access.token.enable":             "true",
		"dfs.namenode.keytab.file":                  w.path("hdfs.keytab"),
		"dfs.datanode.keytab.file":                  w.path("hdfs.keytab"),
		"dfs.datanode.kerberos.principal":           service,
		"dfs.web.authentication.kerberos.principal": "HTTP/localhost@" + realm,
		"dfs.web.authentication.kerberos.keytab":    w.path("hdfs.keytab"),
		"dfs.permissions.enabled":                   "false",
		// This spares the web pages, which nothing here uses, a certificate.
		"ignore.secure.ports.for.testing": "true",
	})
	cluster, err := startHDFSCluster(ctx, w, site)
	check(t, err)
	secure.URI = cluster.URI()
	return secure
}

func startKDC(ctx context.Context, w *workspace) error {
	prefix, err := kerberosSoftware.install(ctx)
	if err != nil {
		return err
	}
	port := freePort()
	if err := w.write(map[string]string{"krb5.conf": fmt.Sprintf(realmConfig, address(port), w.dir)}); err != nil {
		return err
	}
	krb5 := func(program string, args ...string) *exec.Cmd {
		command := w.command(filepath.Join(prefix, program), args...)
		command.Env = append(command.Env, "KRB5_CONFIG="+w.path("krb5.conf"), "KRB5_KDC_PROFILE="+w.path("krb5.conf"))
		return command
	}
	if _, err := output(krb5("sbin/kdb5_util", "create", "-s", "-P", password)); err != nil {
		return err
	}
	for principal, keytab := range map[string]string{"hdfs/localhost": "hdfs.keytab", "HTTP/localhost": "hdfs.keytab", user: "user.keytab"} {
		for _, args := range [][]string{{"addprinc", "-randkey", principal}, {"ktadd", "-k", w.path(keytab), principal}} {
			if _, err := output(krb5("sbin/kadmin.local", args...)); err != nil {
				return err
			}
		}
	}
	if _, err := w.serve(ctx, "kdc", krb5("sbin/krb5kdc", "-n"), listens(port)); err != nil {
		return err
	}
	_, err = output(krb5("bin/kinit", "-k", "-t", w.path("user.keytab"), "-c", "FILE:"+w.path("ticket"), user))
	return err
}
