package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
	"github.com/minio/minio-go/v7/pkg/signer"
)

// s3Store has minio-go find a bucket's host and region and sign a URL, which is then read like any other.
// Its own GetObject follows no redirect, which AIStore's S3 gateway needs.
type s3Store struct {
	custom *url.URL                 // nil for AWS
	keys   *credentials.Credentials // nil for anonymous access
	region string                   // empty to ask the store
	client *minio.Client
}

func newS3(transport http.RoundTripper) (*s3Store, error) {
	variable := "AWS_ENDPOINT_URL"
	if os.Getenv(variable+"_S3") != "" {
		variable += "_S3"
	}
	custom, err := endpoint(variable, "https")
	if err != nil {
		return nil, err
	}
	keys, err := findCredentials(transport)
	if err != nil || keys == nil {
		return &s3Store{custom: custom}, err
	}
	s := &s3Store{custom: custom, keys: keys, region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))}
	server := cmp.Or(custom, &url.URL{Scheme: "https", Host: "s3.amazonaws.com"})
	s.client, err = minio.New(server.Host, &minio.Options{Creds: keys, Secure: server.Scheme == "https", Transport: transport, Region: s.region})
	return s, err
}

// findCredentials looks where the AWS tools do, and returns nil if there are none.
// It asks the instance metadata service only when told to, since off EC2 that address may be anyone's.
func findCredentials(transport http.RoundTripper) (*credentials.Credentials, error) {
	client := &http.Client{Transport: transport, Timeout: 10 * time.Second}
	within := &credentials.CredContext{Client: client}
	if (os.Getenv("AWS_ACCESS_KEY_ID") == "") != (os.Getenv("AWS_SECRET_ACCESS_KEY") == "") {
		return nil, errors.New("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither")
	}
	for _, keys := range []*credentials.Credentials{credentials.NewEnvAWS(), credentials.NewFileAWSCredentials("", "")} {
		value, err := keys.GetWithContext(within)
		if err == nil && value.AccessKeyID != "" {
			return keys, nil
		}
		if profile := os.Getenv("AWS_PROFILE"); err != nil && profile != "" {
			return nil, fmt.Errorf("AWS_PROFILE is %q: %w", profile, err)
		}
	}
	role := &credentials.IAM{Client: client}
	switch {
	case cmp.Or(os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"), os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
		os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")) != "":
	case strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "false"):
		role.Endpoint = strings.TrimRight(os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), "/")
	default:
		return nil, nil
	}
	keys := credentials.New(role)
	if _, err := keys.GetWithContext(within); err != nil {
		return nil, fmt.Errorf("cannot get the credentials of this machine's role: %w", err)
	}
	return keys, nil
}

func (s *Store) s3Getter(path string) (getter, error) {
	bucket, key, _ := strings.Cut(path, "/")
	if bucket == "" || key == "" {
		return nil, errors.New("expected s3://BUCKET/NAME")
	}
	store, err := s.s3()
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, offset, length int64) (io.ReadCloser, Version, error) {
		address, err := store.locate(ctx, bucket, key)
		if err != nil {
			return nil, Version{}, err
		}
		body, version, err := s.getRange(ctx, address.String(), "", offset, length)
		if errors.Is(err, ErrDenied) && store.keys == nil {
			err = fmt.Errorf("%w; no credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
				"or AWS_PROFILE, or AWS_EC2_METADATA_DISABLED=false for the instance's role", err)
		}
		return body, version, err
	}, nil
}

func (s *s3Store) locate(ctx context.Context, bucket, key string) (*url.URL, error) {
	const validity = 15 * time.Minute
	if s.keys != nil && (s.custom == nil || s.custom.Path == "") {
		signed, err := s.client.PresignedGetObject(ctx, bucket, key, validity, nil)
		if reply := minio.ToErrorResponse(err); reply.StatusCode != 0 {
			return nil, statusError(reply.StatusCode, reply.Message)
		}
		return signed, plain(err)
	}
	// minio-go's client makes no anonymous URL, and takes no endpoint with a path.
	address := &url.URL{Scheme: "https", Host: bucket + ".s3.amazonaws.com", Path: "/" + key}
	if s.custom != nil {
		address = &url.URL{Scheme: s.custom.Scheme, Host: s.custom.Host, Path: s.custom.Path + "/" + bucket + "/" + key}
	}
	address.RawPath = s3utils.EncodePath(address.Path)
	if s.keys == nil {
		return address, nil
	}
	value, err := s.keys.GetWithContext(s.client.CredContext())
	if err != nil {
		return nil, err
	}
	request := http.Request{Method: http.MethodGet, URL: address, Header: http.Header{}}
	return signer.PreSignV4(request, value.AccessKeyID, value.SecretAccessKey, value.SessionToken,
		cmp.Or(s.region, "us-east-1"), int64(validity.Seconds())).URL, nil
}
