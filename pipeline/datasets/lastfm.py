"""LastFM, 5-core: 52,551 artists tagged by 1,090 users, with item attributes and no times."""

from pipeline.datasets._s3rec import S3RecDataset


class Lastfm(S3RecDataset):
    folder_name = "lastfm"
    terms = (
        "It is from HetRec 2011's Last.fm data, as prepared for S3-Rec, and is for non-commercial "
        "use; for any other, ask Last.fm. Cite http://www.lastfm.com, Cantador et al., "
        "RecSys 2011, and Zhou et al., CIKM 2020."
    )

    stem = "LastFM"
    event_count = 52_551
    events_sha256 = "9ded486adb5b0fe9dc761950afa0a9a05e93ff018992e0c52bf11afec529f802"
    attributes_sha256 = "a4ccd678dc9ff6d43fe5073f491db5c9b02eb98dfa4f8c0382913a784be217ef"
