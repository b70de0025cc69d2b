package trino

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/vqload/vqload/adapters"
)

// product names a server of this family, and lists what it lacks. Trino has none of these limits.
type product struct {
	name string
	// translate turns the driver's requests into the product's, and its answers back.
	translate func(http.RoundTripper) http.RoundTripper
	// mayLackPrecision says that times take no precision, unless the server's catalogs show otherwise.
	mayLackPrecision bool
	// replacesOnlyBySwap says that MERGE cannot delete, and that an overwriting INSERT appends to a table without partitions.
	replacesOnlyBySwap bool
	// hasBarePartitionFields says that Iceberg's partitioning property takes no quotes around a name.
	hasBarePartitionFields bool
	// mayOmitQueryID says that an Iceberg snapshot need not have the ID of its query.
	mayOmitQueryID        bool
	lacksShowCreateSchema bool
}

// Presto returns the adapter for Presto.
func Presto() adapters.Adapter {
	return product{
		name: "Presto", translate: func(base http.RoundTripper) http.RoundTripper { return prestoTransport{base} },
		mayLackPrecision: true, replacesOnlyBySwap: true, hasBarePartitionFields: true, mayOmitQueryID: true, lacksShowCreateSchema: true,
	}.adapter()
}

type prestoTransport struct{ base http.RoundTripper }

func (t prestoTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header = renamed(request.Header, "X-Trino-", "X-Presto-")
	response, err := t.base.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	response.Header = renamed(response.Header, "X-Presto-", "X-Trino-")
	body, err := readBody(response)
	if err != nil {
		return nil, err
	}
	// Presto has older names for the parameters of a type. Inside a value the
	// quotes would be escaped, so no value matches.
	for presto, trino := range map[string]string{"LONG_LITERAL": "LONG", "TYPE_SIGNATURE": "TYPE", "NAMED_TYPE_SIGNATURE": "NAMED_TYPE"} {
		body = bytes.ReplaceAll(body, []byte(`{"kind":"`+presto+`"`), []byte(`{"kind":"`+trino+`"`))
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return response, nil
}

func renamed(headers http.Header, from, to string) http.Header {
	result := make(http.Header, len(headers))
	for name, values := range headers {
		if rest, found := strings.CutPrefix(name, from); found {
			name = to + rest
		}
		result[name] = values
	}
	return result
}
