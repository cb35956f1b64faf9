// Asio's out-of-line code, compiled once for the whole daemon.
#include <boost/asio/impl/src.hpp>
