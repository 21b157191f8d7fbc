# For a GPU. Only MendNet has files in preset/large/; other models raise an error.
