package admin

import (
	"encoding/json"
	"net/http"

	"github.com/walclock/walclock/internal/daemon"
)

// offsetAPI serves /connectors/{name}/offsets.
type offsetAPI struct{ offsets *daemon.OffsetService }

type offsetList struct {
	Offsets []daemon.Offset `json:"offsets"`
}

type messageBody struct {
	Message string `json:"message"`
}

func (a offsetAPI) getOffsets(r *http.Request, c daemon.Connector) (int, any, error) {
	offsets, err := a.offsets.GetOffsets(r.Context(), c)
	return http.StatusOK, offsetList{append([]daemon.Offset{}, offsets...)}, err
}

func (a offsetAPI) resetOffsets(r *http.Request, c daemon.Connector) (int, any, error) {
	err := a.offsets.ResetOffsets(r.Context(), c)
	return http.StatusOK, messageBody{"The offsets for this connector have been reset successfully"}, err
}

func (a offsetAPI) alterOffsets(r *http.Request, c daemon.Connector) (int, any, error) {
	body, err := readBody(r)
	if err != nil {
		return 0, nil, err
	}
	var request offsetList
	err = json.Unmarshal(body, &request)
	if err != nil || len(request.Offsets) == 0 {
		return 0, nil, newHTTPError(http.StatusBadRequest,
			`Send a JSON object whose "offsets" lists at least one partition and offset`)
	}
	err = a.offsets.AlterOffsets(r.Context(), c, request.Offsets)
	return http.StatusOK, messageBody{"The offsets for this connector have been altered successfully"}, err
}
