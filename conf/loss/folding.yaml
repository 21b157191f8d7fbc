defaults: [chamfer]
