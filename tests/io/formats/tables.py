"""Text tables in many dialects, which all contain ``POINTS``."""

import numpy as np

POINTS = (np.random.default_rng(0).random((9, 3)) + np.array((1200, 3400, 12))).round(3)
IDS = [412, 17, 230, 5, 981, 77, 640, 3, 118]


def format_rows(pattern, decimal_comma=False):
    """Format one line per point.

    The fields of ``pattern`` are x, y and z; X, Y and Z with thousands separators; the counters i
    from 1 and j from 0; an unordered id k; an increasing id up; and a fraction w.
    """
    lines = []
    for index, point in enumerate(POINTS):
        cells = {"w": f"{IDS[index] / 1000:.3f}"}
        for axis, value in zip("xyz", point, strict=True):
            cells[axis] = f"{value:.3f}"
            cells[axis.upper()] = f"{value:,.3f}"
        if decimal_comma:
            cells = {key: cell.translate(str.maketrans(",.", ".,")) for key, cell in cells.items()}
        ids = {"i": index + 1, "j": index, "k": IDS[index], "up": 100 + 7 * index + index % 3}
        lines.append(pattern.format(**ids, **cells))
    return "\n".join(lines) + "\n"


XYZ = format_rows("{x},{y},{z}")
ID_XYZ = format_rows("{i},{x},{y},{z}")
LABEL_XYZ = format_rows("{k},{x},{y},{z}")
LABEL_YXZ = format_rows("{w},{y},{x},{z}")
SUMS = ",".join(f"{value:.3f}" for value in POINTS.sum(0))
MEANS = ",".join(f"{value:.3f}" for value in POINTS.mean(0))

# The rows start with a column that only its name distinguishes from x, and have y before x.
HEADERS = [
    "Pt,Northing,Easting,Elevation",
    "Point No.,N,E,Z",
    "P,N,E,H",
    "Station,North,East,Up",
    "ID,NORTHING (m),EASTING (m),RL (m)",
    "ID,Grid Northing [usft],Grid Easting [usft],Ortho Height [usft]",
    "ID,Northing_m,Easting_m,Elev_m",
    "ID,UTM_N,UTM_E,Altitude",
    "ID,X (Northing),Y (Easting),Z",
    "Nr,Hochwert,Rechtswert,Höhe",
    "Punto,Norte,Este,Cota",
    "FID,POINT_Y,POINT_X,POINT_Z",
    "fid,ycoord,xcoord,zcoord",
    "OBJECTID,Y_COORD,X_COORD,ELEVATION",
    "value,Y,X,Height",
    "area,y,x,depth",
    '"temp","Points:1","Points:0","Points:2"',
    "temp,Points_1,Points_0,Points_2",
    "temp,coords[1],coords[0],coords[2]",
    "temp,xyz_2,xyz_1,xyz_3",
    "t,y_mm,x_mm,z_mm",
    "t,Y/mm,X/mm,Z/mm",
    "t,Y in m,X in m,Z in m",
    "t,y [µm],x [µm],z [µm]",
    "t,Ym,Xm,Zm",
    "Volume,Position Y,Position X,Position Z",
    "mass,posy,posx,posz",
    "mass,py,px,pz",
    "mass,PosY,PosX,PosZ",
    "mass,Y-Coordinate,X-Coordinate,Z-Coordinate",
    "mass,YCoord,XCoord,ZCoord",
    "%time,field.point.y,field.point.x,field.point.z",
    "size,centroid_y,centroid_x,centroid_z",
    "size,cartesianY,cartesianX,cartesianZ",
    "//Intensity,Y,X,Z",
    "# amplitude, y, x, z",
    'Pt,"Northing\n(m)","Easting\n(m)","Height\n(m)"',
]
TABLES = {
    "counter": ID_XYZ,
    "counter from 0": format_rows("{j} {x} {y} {z}"),
    "counter saved as floats": format_rows("{j}.000 {x} {y} {z}"),
    "rising ids": format_rows("{up},{x},{y},{z}"),
    "counter and intensity": format_rows("{i},{x},{y},{z},{w}"),
    "two counters": format_rows("{j},{i},{x},{y},{z}"),
    "counter and code": format_rows("{i},{x},{y},{z},TREE"),
    "id and code first": format_rows("{k},TREE,{x},{y},{z}"),
    "names": format_rows("P{k},{x},{y},{z}"),
    "names with spaces": format_rows("big tree {k}\t{x}\t{y}\t{z}"),
    "quoted names between spaces": format_rows('"tree {k}" {x} {y} {z}'),
    "names with commas": "name,x,y,z\n" + format_rows('"a, {k}",{x},{y},{z}'),
    "names like statistics": "name,x,y,z\n" + format_rows("Total station {k},{x},{y},{z}"),
    "names with a hash": "name,x,y,z\n" + format_rows("#{k},{x},{y},{z}"),
    "dates first": format_rows("2024-05-0{i} 10:00:00,{x},{y},{z}"),
    "free text last": format_rows("{i} {x} {y} {z} oak").replace("oak\n3", "big old oak\n3"),
    "code left off": "P,N,E,Z,Description\n" + format_rows("{k},{y},{x},{z}"),
    "three rows under R's names": ",".join(f"V{n}" for n in range(9))
    + "\n"
    + "".join(",".join(map(str, axis)) + "\n" for axis in POINTS.T),
    "optional code": ID_XYZ.replace("\n3,", ",FENCE\n3,"),
    "commas in the code": format_rows("{i},{x},{y},{z},oak").replace("oak\n3", "oak, old, big\n3"),
    "pandas index": ",0,1,2\n" + format_rows("{j},{x},{y},{z}"),
    "pandas without index": "0,1,2\n" + XYZ,
    "pandas between spaces": "0 1 2\n" + format_rows("{x} {y} {z}"),
    "pandas shuffled": ",0,1,2\n" + LABEL_XYZ,
    "pandas twice": ",Unnamed: 0,x,y,z\n" + format_rows("{j},{k},{x},{y},{z}"),
    "pandas missing row": ",x,y,z,i\n" + format_rows("{j},{x},{y},{z},{w}") + "9,,,,0.5\n",
    "pandas missing first row": ",x,y,z,i\n0,,,,0.5\n" + format_rows("{i},{x},{y},{z},{w}"),
    "R csv": '"","V1","V2","V3"\n' + format_rows('"{i}",{x},{y},{z}'),
    "R subset": '"","X1","X2","X3"\n' + format_rows('"{k}",{x},{y},{z}'),
    "R table": '"x" "y" "z"\n' + format_rows('"{k}" {x} {y} {z}'),
    "R table unnamed": '"V1" "V2" "V3"\n' + format_rows('"{i}" {x} {y} {z}'),
    "R csv2": '"";"x";"y";"z"\n' + format_rows('"{i}";{x};{y};{z}', decimal_comma=True),
    "R read back": '"X","x","y","z"\n' + LABEL_XYZ,
    "R missing": "x,y,z\nNA,NA,NA\n" + XYZ + "1.5,NA,2.5\n",
    "MATLAB": "Var1,Var2,Var3,Var4\n" + format_rows("{x},{y},{z},{w}"),
    "letters": "a,b,c\n" + XYZ,
    "known others": "label,first,second,third\n" + LABEL_XYZ,
    "normals first": "nx,ny,nz,px,py,pz\n" + format_rows("{w},{w},{w},{x},{y},{z}"),
    "velocities first": "vel_x,vel_y,vel_z,pos_x,pos_y,pos_z\n"
    + format_rows("{w},{w},{w},{x},{y},{z}"),
    "ParaView normals": "Normals:0,Normals:1,Normals:2,Points:0,Points:1,Points:2\n"
    + format_rows("{w},{w},{w},{x},{y},{z}"),
    "precisions": "sd_x,sd_y,sd_z,E,N,H\n" + format_rows("{w},{w},{w},{x},{y},{z}"),
    "both systems": "lat,lon,easting,northing,elev\n" + format_rows("{w},{w},{x},{y},{z}"),
    "tree heights": "x,y,height,elevation\n" + format_rows("{x},{y},{w},{z}"),
    "WKT": "WKT,a,b,c\n" + format_rows('"POINT Z ({x} {y} {z})",{w},{w},{k}'),
    "WKT last": "id;geometry\n" + format_rows("{k};POINT Z ({x} {y} {z})"),
    "tuples": format_rows("({x}, {y}, {z})"),
    "CloudCompare": "//X Y Z R G B Scalar field Nx Ny Nz\n9\n"
    + format_rows("{x} {y} {z} 1 2 3 {w} 0 0 1"),
    "CloudCompare, two fields": "//X Y Z Point Source ID Gps Time\n"
    + format_rows("{x} {y} {z} {k} {w}"),
    "short header": "x y z\n" + format_rows("{x} {y} {z} 10 20 30"),
    "aligned": "Point ID    X (m)     Y (m)     Z (m)\n" + format_rows("{k:8}  {x}  {y}  {z}"),
    "units apart": "id X [m] Y [m] Z [m]\n" + format_rows("{k} {x} {y} {z}"),
    "units row": "id,x,y,z\n-,m,m,m\n" + LABEL_XYZ,
    "title with numbers": "Job 12 05 2026\nScale factor 1.0000\n\n" + format_rows("{x} {y} {z}"),
    "date above": "2026 05 12\n" + format_rows("{x} {y} {z} {k}"),
    "date above a header": "2026,5,12\nx,y,z\n" + XYZ,
    "origin above a header": "Origin,100.5,200.5,3.5\n\nname,x,y,z\n"
    + format_rows("P{k},{x},{y},{z}"),
    "shape above": "9 3\n" + format_rows("{x} {y} {z}"),
    "Excel's hint": "sep=;\nx;y;z;;\n" + format_rows("{x};{y};{z};;"),
    "empty first column": ",x,y,z\n" + format_rows(",{x},{y},{z}"),
    "empty columns between": format_rows("{x},,{y},,{z}"),
    "Markdown": "| id | x | y | z |\n|--|--|--|--|\n" + format_rows("| {k} | {x} | {y} | {z} |"),
    "psql": " id | x | y | z\n----+---+---+---\n"
    + format_rows(" {k} | {x} | {y} | {z}")
    + "(9 rows)\n",
    "total": f"id,x,y,z\n{ID_XYZ}Total,{SUMS}\n",
    "total above": f"id,x,y,z\nTOTAL,{SUMS}\n{ID_XYZ}",
    "subtotal": "id,x,y,z\n" + ID_XYZ.replace("\n4,", f"\nSubtotal,{SUMS}\n4,"),
    "total in Finnish": f"id,x,y,z\n{ID_XYZ}Yhteensä,{SUMS}\n",
    "total without label": f"{XYZ}\n{SUMS}\n",
    "total between spaces": f"{XYZ}Total {SUMS}\n".replace(",", " "),
    "total labelled last": "x,y,z,name\n" + format_rows("{x},{y},{z},P") + f"{MEANS},Average\n",
    "statistics": f"id,x,y,z\n{ID_XYZ},,,\nMean,{MEANS}\nMax:,{MEANS}\nCount,9,9,9\n",
    "footer": f"x,y,z\n{XYZ}\nExported 2026-05-12 by Survey 4.2\nEND\n",
    "joined files": "x,y,z\n" + XYZ.replace("\n", "\nx,y,z\n", 1),
    "quoted decimal commas": "x,y,z\n" + format_rows('"{x}","{y}","{z}"', decimal_comma=True),
    "decimal commas and text": format_rows("a,b;{x};{y};{z}", decimal_comma=True),
    "thousands": "x,y,z\n" + format_rows('"{X}","{Y}","{Z}"'),
    "thousands without a header": format_rows('P{k},"{X}","{Y}","{Z}"'),
    "rules": f"-----\n{XYZ}-----\n",
    "German thousands": format_rows("{X};{Y};{Z}", decimal_comma=True),
    "French thousands": format_rows("{X}\t{Y}\t{Z}", decimal_comma=True).replace(".", " "),
    "Swiss thousands": format_rows("{X};{Y};{Z}").replace(",", "'"),
    "Fortran": format_rows("{x}D+00 {y}D+00 {z}D+00"),
    "tabs and spaces": format_rows("{x}\t{y} {z}\t{k}\t{w}"),
    "labelled rows": "".join(
        f"{axis},{','.join(map(str, row))}\n" for axis, row in zip("xyz", POINTS.T, strict=True)
    ),
    "three rows": "".join(" ".join(map(str, axis)) + "\n" for axis in POINTS.T),
}
TABLES |= {header: f"{header}\n{LABEL_YXZ}" for header in HEADERS}
