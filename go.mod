module goyolox

go 1.26.0

require golang.org/x/image v0.48.0

require (
	github.com/disintegration/gift v1.2.1
	golang.org/x/sync v0.25.0
	golang.org/x/sys v0.50.0
	golang.org/x/term v0.48.0
	google.golang.org/protobuf v1.36.12
)

require (
	github.com/nlpodyssey/gopickle v0.3.0
	golang.org/x/text v0.44.0 // indirect
)
