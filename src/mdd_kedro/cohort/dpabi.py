"""Where DPABI's ROISignals files keep each atlas. Within one, columns follow ascending label."""

COLUMNS = {
    "aal": slice(0, 116),
    "ho": slice(116, 228),
    "ck": slice(228, 428),
    "dose": slice(1408, 1568),
}
