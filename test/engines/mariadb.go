package engines

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
)

// MariaDB starts a server that ends with the test, and returns its URI.
func MariaDB(t T) string {
	t.Helper()
	SkipIfShort(t)
	if _, err := exec.LookPath("mariadbd"); err != nil {
		installFromDebian(t, "MariaDB", "mariadb-server-core", "mariadb-client-core")
	}
	w, err := newWorkspace("", "vqload-mariadb")
	check(t, err)
	t.Cleanup(func() { check(t, w.close()) })
	server := newDatabase()
	check(t, w.write(map[string]string{"init.sql": fmt.Sprintf("GRANT ALL ON %s.* TO %s IDENTIFIED BY '%s';\nCREATE DATABASE %[1]s;\n",
		server.Name, server.User, server.Password)}))
	common := []string{"--no-defaults", "--datadir=" + w.path("data")}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	mustOutput(t, w.command("mariadb-install-db", append(common, "--skip-test-db", "--skip-name-resolve")...))
	_, err = w.serve(context.Background(), "mariadb", w.command("mariadbd", append(common, "--bind-address="+loopback,
		"--port="+strconv.Itoa(server.Port), "--socket=mariadb.sock", "--init-file="+w.path("init.sql"))...), logs("ready for connections"))
	check(t, err)
	return server.uri("mariadb")
}
