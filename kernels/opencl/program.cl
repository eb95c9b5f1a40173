// One program for each scheme. A build costs about the same for one kernel as for three, and the
// driver's cache then serves the other two.
#include "decode.cl"
#include "dequant.cl"
#include "get_rows.cl"
#include "mat_vec.cl"
