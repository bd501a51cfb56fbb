/* A compiler cache does not see protections that the command line does not name, so `markus cc`
 * then includes this file. The line below puts them into the preprocessor's output. That no such
 * file exists, and that this one mentions __TIME__, makes ccache look at that output. */
#ifdef __MARKUS_PROTECTIONS__ /* not if the input has been preprocessed already */
#line 1 __MARKUS_PROTECTIONS__
#endif
