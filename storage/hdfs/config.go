package hdfs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/storage/internal/remote"
)

const (
	defaultPort = "8020"
	keyLifetime = 4 * time.Hour
)

// Config is how one cluster is reached. Equal configs can share a Store.
type Config struct {
	authority string
	nameNodes string // joined by commas
	user      string
	kerberos  kerberosConfig

	useHostnames       bool
	protection         string
	skipPrivilegedSASL bool
	// keyPeriod makes the config differ now and then. A client keeps its key for
	// the DataNodes for ever, and they take it for ten hours by default.
	keyPeriod int64

	umask       fs.FileMode
	replication int   // zero leaves it to the NameNode
	blockSize   int64 // likewise
	patience    storage.Patience
}

// Root is the URI of the cluster.
func (c Config) Root() string { return "hdfs://" + c.authority }

// Properties lists the Hadoop properties that Configure reads. A star stands for a name.
func Properties() []string {
	return []string{
		"fs.defaultFS", "fs.default.name", "dfs.nameservices", "dfs.ha.namenodes.*", "dfs.namenode.rpc-address.*", "hadoop.user.name",
		"dfs.client.use.datanode.hostname", "dfs.replication", "dfs.blocksize", "fs.permissions.umask-mode",
		"hadoop.security.authentication", "dfs.namenode.kerberos.principal", "dfs.data.transfer.protection", "dfs.encrypt.data.transfer",
		"hadoop.security.kerberos.conf", keytabKey, principalKey, ticketCacheKey,
	}
}

// Configure reads the properties for an authority: a nameservice, one or more
// host[:port] joined by commas, or nothing for fs.defaultFS.
func Configure(authority string, hadoop map[string]string, patience storage.Patience) (Config, error) {
	if authority == "" {
		root, found := strings.CutPrefix(cmp.Or(hadoop["fs.defaultFS"], hadoop["fs.default.name"]), "hdfs://")
		authority, _, _ = strings.Cut(root, "/")
		if !found || authority == "" {
			return Config{}, errors.New("the URI names no NameNode; write hdfs://host:8020/path, or set fs.defaultFS or HADOOP_CONF_DIR")
		}
	}
	stock := hdfs.ClientOptionsFromConf(hadoop)
	c := Config{
		authority: authority, patience: patience,
		protection: stock.DataTransferProtection, skipPrivilegedSASL: stock.SkipSaslForPrivilegedDatanodePorts,
	}
	if c.protection == hdfs.DataTransferProtectionPrivacy {
		c.keyPeriod = time.Now().Unix() / int64(keyLifetime.Seconds())
	}
	errs := [5]error{4: checkSecurity(hadoop)}
	c.nameNodes, errs[0] = findNameNodes(authority, hadoop)
	c.useHostnames, errs[1] = remote.ParseBool("dfs.client.use.datanode.hostname", hadoop["dfs.client.use.datanode.hostname"], false)
	errs[2] = c.parseFileOptions(hadoop)
	if stock.KerberosClient != nil {
		c.kerberos, errs[3] = configureKerberos(stock.KerberosServicePrincipleName, hadoop)
	} else {
		c.user, errs[3] = findUser(hadoop)
	}
	return c, errors.Join(errs[:]...)
}

// checkSecurity refuses the values that the client would take for "none".
func checkSecurity(hadoop map[string]string) error {
	for key, choices := range map[string][]string{
		"hadoop.security.authentication": {"simple", "kerberos"},
		"dfs.data.transfer.protection":   {"authentication", "integrity", "privacy"},
		"dfs.encrypt.data.transfer":      {"true", "false"},
	} {
		for value := range strings.SplitSeq(strings.ToLower(hadoop[key]), ",") {
			if value != "" && !slices.Contains(choices, value) {
				return fmt.Errorf("%s is %q; give one of %s, with no spaces", key, hadoop[key], strings.Join(choices, ", "))
			}
		}
	}
	if hadoop[keytabKey] != "" && !strings.EqualFold(hadoop["hadoop.security.authentication"], "kerberos") {
		return fmt.Errorf("%s is set, but hadoop.security.authentication is not kerberos; set that, or remove the keytab", keytabKey)
	}
	return nil
}

func findNameNodes(authority string, hadoop hadoopconf.HadoopConf) (string, error) {
	addresses := hadoop.NamenodesForNameservice(authority)
	if addresses == nil {
		if _, declared := hadoop["dfs.ha.namenodes."+authority]; declared {
			return "", fmt.Errorf("the nameservice %[1]s is incomplete; "+
				"list it in dfs.nameservices and set dfs.namenode.rpc-address.%[1]s.ID for each NameNode", authority)
		}
		addresses = strings.Split(authority, ",")
	}
	for i, address := range addresses {
		if _, _, err := net.SplitHostPort(address); err != nil {
			addresses[i] = net.JoinHostPort(strings.Trim(address, "[]"), defaultPort)
		}
	}
	return strings.Join(addresses, ","), nil
}

func findUser(hadoop map[string]string) (string, error) {
	if name := cmp.Or(hadoop["hadoop.user.name"], os.Getenv("HADOOP_USER_NAME")); name != "" {
		return name, nil
	}
	current, err := user.Current()
	if err != nil {
		return "", fmt.Errorf("cannot tell who to be on HDFS; set HADOOP_USER_NAME: %w", err)
	}
	return current.Username, nil
}

func (c *Config) parseFileOptions(hadoop map[string]string) (err error) {
	text := cmp.Or(hadoop["fs.permissions.umask-mode"], "022")
	umask, err := strconv.ParseUint(text, 8, 9)
	if err != nil {
		return fmt.Errorf("fs.permissions.umask-mode is %q; give an octal mask such as 022", text)
	}
	c.umask = fs.FileMode(umask)
	if text := hadoop["dfs.replication"]; text != "" {
		c.replication, err = strconv.Atoi(text)
		if err != nil || c.replication < 1 {
			return fmt.Errorf("dfs.replication is %q; give a number from 1 up", text)
		}
	}
	if text := hadoop["dfs.blocksize"]; text != "" {
		c.blockSize, err = remote.ParseSize("dfs.blocksize", text)
	}
	return err
}

// connect logs in to the first NameNode that answers.
func (c Config) connect() (*hdfs.Client, error) {
	dial := remote.Dialer(c.patience)
	options := hdfs.ClientOptions{
		Addresses: strings.Split(c.nameNodes, ","), User: c.user, NamenodeDialFunc: dial, DatanodeDialFunc: dial,
		UseDatanodeHostname: c.useHostnames, DataTransferProtection: c.protection, SkipSaslForPrivilegedDatanodePorts: c.skipPrivilegedSASL,
	}
	if c.kerberos.service != "" {
		login, err := c.kerberos.login()
		if err != nil {
			return nil, permanentError{err}
		}
		options.KerberosClient, options.KerberosServicePrincipleName = login, c.kerberos.service
	}
	client, err := hdfs.NewClient(options)
	if err == nil {
		// The client caches these without a lock, so fetch them before it is shared.
		_, err = client.ServerDefaults()
		if err != nil {
			_ = client.Close() // The first error says more.
		}
	}
	if err != nil {
		return nil, connectError{nameNodes: c.nameNodes, cause: err}
	}
	return client, nil
}
