"""The length unit of a cloud, from its coordinate system or its column names."""

import pytest

from pointmend import io
from pointmend.structures import PointCloud
from tests.io.samples import POINTS, save_file, write_and_read

GEOGRAPHIC_WKT = 'GEOGCS["NAD83",UNIT["degree",0.0174532925199433]]'
FOOT_WKT = f'PROJCS["a",{GEOGRAPHIC_WKT},UNIT["US survey foot",0.304800609601219]]'


@pytest.mark.parametrize("suffix", [".las", ".ply"])
@pytest.mark.parametrize(
    ("crs", "expected"),
    [
        (None, None),
        ("EPSG:32632", "m"),
        ("EPSG:2263", None),
        (GEOGRAPHIC_WKT, None),
        (f'COMPD_CS["a",{GEOGRAPHIC_WKT},VERT_CS["b",UNIT["foot",0.3048]]]', "ft"),
        (FOOT_WKT, "ftUS"),
        ('PROJCRS["a",CS[Cartesian,2],LENGTHUNIT["foot",0.3048],ANGLEUNIT["rad",1]]', "ft"),
        (f'COMPD_CS["a",{FOOT_WKT},VERT_CS["b",UNIT["metre",1]]]', None),
    ],
)
def test_read_cloud_derives_unit_from_crs(tmp_path, suffix, crs, expected):
    _, cloud = write_and_read(tmp_path / f"a{suffix}", PointCloud(POINTS, crs=crs))
    assert cloud.unit == expected


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("x,y,z", None),
        ("X (mm),Y (mm),Z (mm)", "mm"),
        ("x [in],y [in],z [in]", "in"),
        ("East_usft,North_usft,Elevation", "ftUS"),
        ("lon,lat,height (m)", "m"),
        ("lon_deg,lat_deg,elev_ft", "ft"),
        ("lon_deg,lat_deg,z", None),
    ],
)
def test_read_cloud_derives_unit_from_column_names_and_keeps_it(tmp_path, header, expected):
    cloud = io.read_cloud(save_file(tmp_path / "a.csv", f"{header}\n1.5,2,3\n4,5.5,6\n"))
    assert cloud.unit == expected
    assert write_and_read(tmp_path / "a.npz", cloud)[1].unit == expected


def test_write_csv_in_degrees_keeps_unit_of_heights(tmp_path):
    _, cloud = write_and_read(tmp_path / "a.csv", PointCloud(POINTS, degrees=True, unit="ft"))
    assert (cloud.degrees, cloud.unit) == (True, "ft")
