//! A fast, careful client for MiniMax-M3.1-Flash on EvoLink and any Messages server
