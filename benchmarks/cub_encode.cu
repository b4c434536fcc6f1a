// CUB's run-length encoder behind a C interface. It is compiled once for each KEY type.

#include <cstdint>
#include <cub/device/device_run_length_encode.cuh>

// With a null `workspace`, only says how many bytes it needs.
extern "C" int encode(void* workspace, size_t* workspace_bytes, const KEY* keys, KEY* values,
                      int* counts, int* num_runs, int length) {
  return cub::DeviceRunLengthEncode::Encode(workspace, *workspace_bytes, keys, values, counts,
                                            num_runs, length);
}
