/* The kernels that the harness can run: the plugin's, and the tests' own. */
#include "kernels.cu" // NOLINT(bugprone-suspicious-include)
#include "probes.cu"  // NOLINT(bugprone-suspicious-include)
