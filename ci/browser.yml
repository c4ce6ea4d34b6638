# A browser for the test of the HTML report.
name: rankcheck-browser
channels:
  - conda-forge
dependencies:
  - firefox
  - geckodriver
  - alsa-lib
  - dbus
  - fonts-conda-forge
  - gtk3
  - xorg-libxtst
