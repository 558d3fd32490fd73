#!/usr/bin/perl
# The debhelper sequence addon: after dh_strip, so that the debug files match, and before dh_shlibdeps.

use strict;
use warnings;
use Debian::Debhelper::Dh_Lib;

insert_after('dh_strip', 'dh_archsplit');

1;
