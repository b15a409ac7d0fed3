package imageapi

import (
	"net/http"

	"github.com/sandhost/sandhost/host/internal/buildjob"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// uploadRoute takes the archives that plugins have offered a place for. The ticket in its path is the credential.
func uploadRoute() *httpapi.Route[API] {
	return &httpapi.Route[API]{
		Route:  manifest.Route{Method: http.MethodPut, Path: buildjob.UploadPath + "{ticket}", Body: "raw"},
		Public: true, Upload: true,
		Serve: func(api API, c *httpapi.Call) error {
			return httpapi.ExplainUpload(api.Fleet.ReceiveUpload(c.R.PathValue("ticket"), c.R.Body))
		},
	}
}
