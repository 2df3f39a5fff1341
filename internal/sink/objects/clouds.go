package objects

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"cloud.google.com/go/storage"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azureblob "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"gocloud.dev/blob/gcsblob"
	"google.golang.org/api/googleapi"

	"github.com/protobridge/protobridge/internal/fault"
)

// noSuchObject is stricter than the blob library's NotFound, which includes a
// denied right, a failed DNS lookup and a proxy's 404. Taking one of those for
// a staged file's absence would count the file as published.
func noSuchObject(err error) bool {
	return s3Code(err) == "NoSuchKey" || errors.Is(err, storage.ErrObjectNotExist) || bloberror.HasCode(err, bloberror.BlobNotFound)
}

// cloudTrouble reports an error of the network, or of a server in difficulty.
func cloudTrouble(err error) bool {
	if status := httpStatus(err); status != 0 {
		return status >= 500 && status != http.StatusNotImplemented || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
	}
	_, network := errors.AsType[*net.OpError](err)
	return network || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func httpStatus(err error) int {
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return reply.HTTPStatusCode()
	}
	if reply, ok := errors.AsType[*googleapi.Error](err); ok {
		return reply.Code
	}
	if reply, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return reply.StatusCode
	}
	return 0
}

func s3Code(err error) string {
	if reply, ok := errors.AsType[smithy.APIError](err); ok {
		return reply.ErrorCode()
	}
	return ""
}

func takenInS3(err error) bool {
	code := s3Code(err)
	return code == "PreconditionFailed" || code == "ConditionalRequestConflict"
}

// copyOnlyIfAbsent keeps two processes that publish a file at once from announcing it twice.
func copyOnlyIfAbsent(as func(any) bool) error {
	var amazon *s3.CopyObjectInput
	var google *gcsblob.CopyObjectHandles
	var azure *azureblob.StartCopyFromURLOptions
	switch {
	case as(&amazon):
		amazon.IfNoneMatch = new("*")
	case as(&google):
		google.Dst = google.Dst.If(storage.Conditions{DoesNotExist: true})
	case as(&azure):
		azure.AccessConditions = &azureblob.AccessConditions{
			ModifiedAccessConditions: &azureblob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)},
		}
	}
	return nil
}

// checkEndpoints rejects a server address that is malformed or holds
// credentials. No SDK would use them, and its errors would quote them.
func checkEndpoints(scheme string, query url.Values) error {
	addresses := map[string][]string{"the parameter endpoint": query["endpoint"]}
	for _, name := range []string{"domain", "universe_domain"} {
		for _, host := range query[name] {
			addresses["the parameter "+name] = append(addresses["the parameter "+name], "https://"+strings.TrimPrefix(host, "https://"))
		}
	}
	for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_STS"} {
		if scheme == "s3" {
			addresses[name] = []string{os.Getenv(name)}
		}
	}
	for name, values := range addresses {
		if slices.ContainsFunc(values, isInvalidEndpoint) {
			return fault.Setup("SINK", "%s is not a server's address, and is not shown as it may hold a password; write it with no credentials or query, "+
				"as in endpoint=https://host:port, and give credentials as the cloud's own tools do, such as in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", name)
		}
	}
	return nil
}

func isInvalidEndpoint(address string) bool {
	u, err := url.Parse(address)
	return address != "" && (err != nil || u.Host == "" || strings.ContainsAny(address, "@?#"))
}

func setS3Defaults(query url.Values) {
	// Other servers seldom have a DNS name for each bucket.
	if query.Has("endpoint") && !query.Has("use_path_style") {
		query.Set("use_path_style", "true")
	}
	// Else the SDK prints a line for each reply that has no checksum.
	if !query.Has("response_checksum_validation") {
		query.Set("response_checksum_validation", "when_required")
	}
}

// s3 returns nil for another cloud.
func (b *bucket) s3() (client *s3.Client) {
	b.blobs.As(&client)
	return client
}

// findS3Credentials keeps missing credentials from passing for an outage: the
// SDK's search ends with a network error from the metadata service.
func (b *bucket) findS3Credentials(ctx context.Context) error {
	client := b.s3()
	if client == nil || client.Options().Credentials == nil {
		return nil
	}
	_, err := client.Options().Credentials.Retrieve(ctx)
	if err == nil || errors.Is(ctx.Err(), context.Canceled) || httpStatus(err) >= 500 {
		return err
	}
	return fault.Setup("SINK", "found no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, a profile or a role: %s", describe(err))
}

// putS3 streams the content in one request. The blob library would hold tens
// of megabytes of it in memory, and leave a multipart upload behind if killed.
func (b *bucket) putS3(ctx context.Context, client *s3.Client, key, contentType string, content *io.SectionReader) error {
	input := &s3.PutObjectInput{
		Bucket: &b.url.Host, Key: new(b.prefix + key), IfNoneMatch: new("*"),
		Body: content, ContentLength: new(content.Size()), ContentType: &contentType,
	}
	query := b.url.Query()
	for _, encryption := range types.ServerSideEncryptionAes256.Values() {
		if strings.EqualFold(string(encryption), query.Get("ssetype")) {
			input.ServerSideEncryption = encryption
		}
	}
	if id := query.Get("kmskeyid"); id != "" {
		input.SSEKMSKeyId = &id
	}
	_, err := client.PutObject(ctx, input, b.setChecksumDefault)
	return err
}

// setChecksumDefault omits optional checksums for a custom endpoint, whether
// the URL, the environment or a profile names it. Over HTTPS the SDK sends a
// checksummed body as a single aws-chunked chunk, which MinIO rejects above 16 MiB.
func (b *bucket) setChecksumDefault(options *s3.Options) {
	query := b.url.Query()
	isConfigured := query.Has("request_checksum_calculation") || os.Getenv("AWS_REQUEST_CHECKSUM_CALCULATION") != ""
	if !isConfigured && (query.Get("endpoint") != "" || options.BaseEndpoint != nil) {
		options.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	}
}
